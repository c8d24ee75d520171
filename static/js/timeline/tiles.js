// Fetches what the timeline shows. A tile has the slices of three screens' width, at a resolution that is a power of
// two, and of some rows above and below the screen. So most pans, zooms and scrolls need no request.
/** @import { ScreenSlices } from "#api" */
/** @import { ProfileNames } from "../profile/choice.js" */
/** @import { Scene, TimelineNames } from "./scene.js" */
import { get, whenChanged } from "../core/api.js";
import { clamp, GUTTER } from "./geometry.js";
import { rowsBetween } from "./rows.js";

/** @typedef {ScreenSlices} Tile */
/** @typedef {{ text?: string, node?: string, file?: string, line?: number }} Marks What to mark. */
/** @typedef {TimelineNames & Marks} Subject */
/** @typedef {{ rows: number[], startNs: number, pixelNs: number, pixels: number }} Extent What a tile covers. */
/** @typedef {{ time_ns: number[], bytes: number[], points: number }} Curve */
/** @typedef {Curve & { allocator: string }} MemoryCurve An allocator's use around the time on screen. */

/** If more rows than this are near the screen, a tile has only those on it. */
const MOST_ROWS = 300;
/** Rows are near the screen within this share of its height. */
const NEAR_SHARE = 1 / 3;
/** The widths that the API allows for a curve. */
const LEAST_CURVE_WIDTH = 16;
const MOST_CURVE_WIDTH = 8000;
/** A curve covers whole blocks of this many of a tile's pixels, with some to spare on each side of the screen. */
const CURVE_BLOCK_PIXELS = 512;
const SPARE_BLOCKS = 2;

/**
 * Row numbers as ranges, such as "0-7,40-42", to keep the URL short.
 * @param {number[]} rows Ascending.
 */
function asRanges(rows) {
  const firsts = rows.filter((row, index) => rows[index - 1] !== row - 1);
  const lasts = rows.filter((row, index) => rows[index + 1] !== row + 1);
  return firsts.map((first, index) => `${first}-${lasts[index]}`).join();
}

/**
 * The rows that are on screen, or within a margin of it.
 * @param {Scene} scene
 */
const rowsOnScreen = ({ layout, scrollTop, height }, margin = 0) =>
  rowsBetween(layout, scrollTop - margin, scrollTop + height + margin);

/**
 * The time of a tile's pixel: the largest power of two that is no coarser than the screen.
 * @param {Scene} scene
 */
function pixelNsFor({ range: [start, end], width }) {
  const screenPixelNs = (end - start) / (width - GUTTER);
  return 2 ** Math.max(Math.floor(Math.log2(screenPixelNs)), 0);
}

/** @param {Extent} extent */
const endOf = ({ startNs, pixelNs, pixels }) => startNs + pixels * pixelNs;

/**
 * Whether a tile has all that is on screen, at the right resolution.
 * @param {Extent} extent
 * @param {Scene} scene
 */
function covers(extent, scene) {
  const [start, end] = scene.range;
  if (extent.pixelNs !== pixelNsFor(scene) || start < extent.startNs || end > endOf(extent)) return false;
  return rowsOnScreen(scene).every((row) => extent.rows.includes(row));
}

/**
 * A tile with the screen in its middle.
 * @param {Scene} scene
 * @returns {Extent}
 */
function extentAround(scene) {
  const [start, end] = scene.range;
  const pixelNs = pixelNsFor(scene);
  const screenPixels = Math.ceil((end - start) / pixelNs) + 1;
  const nearRows = rowsOnScreen(scene, scene.height * NEAR_SHARE);
  return {
    rows: nearRows.length > MOST_ROWS ? rowsOnScreen(scene) : nearRows,
    startNs: (Math.floor(start / pixelNs) - screenPixels) * pixelNs,
    pixelNs,
    pixels: 3 * screenPixels,
  };
}

/**
 * Returns a function that fetches a tile for the scene, unless the last one will do.
 * @param {AbortSignal} lifetime
 * @param {Scene} scene
 * @param {(tile: Tile) => void} onLoad
 * @returns {(subject: Subject, version: string) => void}
 */
export function createTiles(lifetime, scene, onLoad) {
  /** @type {{ key: string, extent: Extent } | null} The tile that was last asked for. */
  let latest = null;

  /**
   * @param {Subject} subject
   * @param {AbortSignal} signal
   */
  async function fetchLatest(subject, signal) {
    if (!latest) return;
    const { rows, startNs, pixelNs, pixels } = latest.extent;
    const parameters = { ...subject, start_ns: startNs, pixel_ns: pixelNs, pixels, rows: asRanges(rows) };
    onLoad(await get("timeline/slices", parameters, signal));
  }
  const load = whenChanged(lifetime, fetchLatest);

  return (subject, version) => {
    if (!rowsOnScreen(scene).length) return;
    const key = JSON.stringify([subject, version]);
    if (latest?.key !== key || !covers(latest.extent, scene)) latest = { key, extent: extentAround(scene) };
    // A new extent is only a revision, and so waits for the request in flight. A drag would otherwise flood the server.
    load(subject, latest);
  };
}

/**
 * Returns a function that fetches an allocator's use around the time on screen: as the allocator reported it, or as it
 * was traced if that has more points. Its peak sets the track's scale, so its span depends on the scene alone.
 * @param {AbortSignal} lifetime
 * @param {Scene} scene
 * @param {(curve: MemoryCurve | null) => void} onLoad
 * @returns {(subject: ProfileNames & { allocator: string } | null, version: string) => void}
 */
export function createMemoryTrack(lifetime, scene, onLoad) {
  let span = { start_ns: 0, end_ns: 0, width: LEAST_CURVE_WIDTH };

  /**
   * @param {ProfileNames & { allocator: string } | null} subject
   * @param {AbortSignal} signal
   */
  async function fetchCurve(subject, signal) {
    if (!subject) return onLoad(null);
    const answer = await get("memory/curves", { ...subject, ...span }, signal);
    const { reported, traced } = /** @type {{ reported: Curve, traced: Curve }} */ (answer);
    const curve = reported.points >= traced.points ? reported : traced;
    onLoad({ allocator: subject.allocator, ...curve });
  }
  const load = whenChanged(lifetime, fetchCurve);

  return (subject, version) => {
    const blockNs = CURVE_BLOCK_PIXELS * pixelNsFor(scene);
    const first = Math.floor(scene.range[0] / blockNs) - SPARE_BLOCKS;
    const end = Math.ceil(scene.range[1] / blockNs) + SPARE_BLOCKS;
    const width = clamp(((end - first) * CURVE_BLOCK_PIXELS) / 2, LEAST_CURVE_WIDTH, MOST_CURVE_WIDTH);
    span = { start_ns: first * blockNs, end_ns: end * blockNs, width };
    load(subject, JSON.stringify([span, version]));
  };
}
