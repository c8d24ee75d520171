// Pans and zooms the picture, with d3-zoom, and keeps the position in the URL.
// A point (x, y) of the picture is on screen at (x * k + transform.x, y * k + transform.y), where k is the scale.
/** @import { Place } from "./types.js" */
import * as url from "../core/url.js";

const MARGIN = 16;
/** Room below a fitted picture for the buttons that float there. */
const FOOT = 24;
const SMALLEST_SCALE = 0.01;
const LARGEST_SCALE = 4;
/** A small picture is not blown up to fill the screen. */
const LARGEST_FITTED_SCALE = 1.1;
/** Below this scale labels can't be read, so a first picture shows the top of a larger graph instead. */
const LEGIBLE_SCALE = 0.7;
/** A press that moves further than this many pixels is a drag, not a click. */
const CLICK_DISTANCE = 4;
const SAVE_DELAY_MS = 200;
const SCALE_DIGITS = 5;

/** @typedef {ReturnType<typeof createCamera>} Camera */

/** @param {Place} place */
const topOf = (place) => place.y - place.height / 2;

/**
 * Whether a stretch of this centre and length lies between 0 and `room`.
 * @param {number} centre
 * @param {number} length
 * @param {number} room
 */
const liesWithin = (centre, length, room) => centre - length / 2 >= 0 && centre + length / 2 <= room;

/**
 * @param {SVGSVGElement} canvas
 * @param {SVGGElement} scene The group in the canvas that is moved.
 * @param {AbortSignal} lifetime
 * @param {() => void} onMove
 */
export function createCamera(canvas, scene, lifetime, onMove) {
  const { select, zoom, zoomIdentity, zoomTransform } = window.d3;
  const selection = select(/** @type {Element} */ (canvas));
  const saveSoon = url.writeAfterPause(lifetime, saveInUrl, SAVE_DELAY_MS);
  /** @type {string | null} The URL's `view` as the camera last wrote or followed it. */
  let followed = null;
  const behaviour = zoom()
    .scaleExtent([SMALLEST_SCALE, LARGEST_SCALE])
    .clickDistance(CLICK_DISTANCE)
    .extent(() => [
      [0, 0],
      [canvas.clientWidth, canvas.clientHeight],
    ])
    .on("zoom", () => {
      scene.setAttribute("transform", String(current()));
      saveSoon();
      onMove();
    });
  selection.call(behaviour).on("dblclick.zoom", null);

  /** The position, rounded as in the URL, so that a reload shows exactly the same. */
  function current() {
    const { x, y, k } = zoomTransform(canvas);
    return zoomIdentity.translate(Math.round(x), Math.round(y)).scale(Number(k.toPrecision(SCALE_DIGITS)));
  }

  function saveInUrl() {
    const { x, y, k } = current();
    followed = [x, y, k].join();
    url.adjust({ view: followed });
  }

  /**
   * Moves to the URL's position, if that was changed by other means, such as Back or a link.
   * @returns {"same" | "moved" | "removed"} If it was removed, the camera is yet to be told where to look.
   */
  function followUrl() {
    if (url.get("view") === followed) return "same";
    followed = url.get("view");
    const [x, y, scale] = url.getNumbers("view", 3) ?? [0, 0, 0];
    if (scale <= 0) return "removed";
    moveTo(x, y, scale);
    saveSoon.cancel();
    return "moved";
  }

  /** @type {(x: number, y: number, scale: number) => void} */
  const moveTo = (x, y, scale) => behaviour.transform(selection, zoomIdentity.translate(x, y).scale(scale));

  /**
   * Centres a place and makes it fill the canvas. If it is too tall even at the smallest scale, its top is shown.
   * @param {Place} place
   */
  function fit(place, smallestScale = SMALLEST_SCALE) {
    const width = canvas.clientWidth;
    const height = canvas.clientHeight - FOOT;
    const filling = Math.min((width - 2 * MARGIN) / place.width, (height - 2 * MARGIN) / place.height);
    const scale = Math.max(Math.min(filling, LARGEST_FITTED_SCALE), smallestScale);
    const centredY = height / 2 - place.y * scale;
    const topAlignedY = MARGIN - topOf(place) * scale;
    moveTo(width / 2 - place.x * scale, Math.max(centredY, topAlignedY), scale);
  }

  /**
   * Brings a place into view, unless it can already be seen and read.
   * @param {Place} place
   */
  function reveal(place) {
    const { k } = current();
    const [x, y] = current().apply([place.x, place.y]);
    const isInView =
      liesWithin(x, place.width * k, canvas.clientWidth) && liesWithin(y, place.height * k, canvas.clientHeight);
    if (k < LEGIBLE_SCALE || !isInView) fit(place, LEGIBLE_SCALE);
  }

  /**
   * Shows as much of a new picture as can be read, and in any case the `focus`.
   * @param {Place} whole
   * @param {Place} [focus]
   */
  function start(whole, focus) {
    fit(whole, LEGIBLE_SCALE);
    if (focus) reveal(focus);
  }

  /**
   * Keeps the top of a box where it was on screen, after a new layout moved it.
   * @param {Place} before
   * @param {Place} after
   */
  function hold(before, after) {
    const { x, y, k } = current();
    moveTo(x + (before.x - after.x) * k, y + (topOf(before) - topOf(after)) * k, k);
  }

  /** @returns {Place} The part of the picture that is in view. */
  function seen() {
    const { k } = current();
    const [x, y] = current().invert([canvas.clientWidth / 2, canvas.clientHeight / 2]);
    return { x, y, width: canvas.clientWidth / k, height: canvas.clientHeight / k };
  }

  /** @type {(x: number, y: number) => void} Takes a point of the picture. */
  const centreOn = (x, y) => behaviour.translateTo(selection, x, y);
  /** @type {(x: number, y: number) => void} Takes pixels of the screen. */
  const panBy = (x, y) => moveTo(current().x + x, current().y + y, current().k);
  /** @type {(factor: number) => void} */
  const zoomBy = (factor) => behaviour.scaleBy(selection, factor);

  return { followUrl, fit, reveal, start, hold, seen, centreOn, panBy, zoomBy };
}
