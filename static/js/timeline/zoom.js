// The range of time that the timeline shows, which is kept in the URL's parameter `t`.
//
// While the user drags or zooms, the scene is ahead of the URL, which catches up after a pause. So the range is taken
// from the URL only when that has changed by other means, such as Back or a link.
/** @import { ProfileChoice } from "../profile/choice.js" */
/** @import { Range, Scene } from "./scene.js" */
import * as url from "../core/url.js";
import { clamp } from "./geometry.js";

/** @typedef {ReturnType<typeof createZoom>} Zoom */

export const SHORTEST_RANGE_NS = 100;
const PAUSE_MS = 150;
/** The room on each side of the whole profile, of a picked range and of a slice, as a share of its length. */
const PROFILE_MARGIN = 0.01;
const PICKED_MARGIN = 0.1;
const SLICE_MARGIN = 1.5;
/** Zooming to a shorter slice shows as much as for one of this length. */
const SHORTEST_SLICE_NS = 1000;

/**
 * A range with a share of its length added on each side.
 * @param {Range} range
 * @param {number} share
 * @returns {Range}
 */
export const padded = ([start, end], share) => [start - (end - start) * share, end + (end - start) * share];

/**
 * The chosen steps. Of a whole profile it is the part with steps in it, since a profiler can take seconds to start.
 * @param {ProfileChoice} choice
 * @returns {Range}
 */
function firstView({ steps: chosen, window, about: { steps } }) {
  if (chosen !== null || !steps.length) return window;
  return [steps[0].start_ns, steps[steps.length - 1].end_ns];
}

/**
 * A text that differs whenever the URL asks for another range. With a `t`, the chosen steps' window doesn't matter,
 * so a step that arrives live doesn't move the view.
 * @param {ProfileChoice} choice
 * @param {string | null} t
 */
const keyOf = (choice, t) => JSON.stringify([choice.names.profile, t ?? choice.window]);

/**
 * @param {AbortSignal} lifetime
 * @param {Scene} scene
 * @param {() => void} redraw
 */
export function createZoom(lifetime, scene, redraw) {
  /** @type {ProfileChoice | null} */
  let choice = null;
  /** @type {string | null} The key of the URL that the scene's range has already followed. */
  let followed = null;

  function writeUrl() {
    scene.range = [Math.round(scene.range[0]), Math.round(scene.range[1])]; // So that a reload shows exactly the same.
    const t = scene.range.join();
    followed = choice && keyOf(choice, t);
    url.adjust({ t });
  }
  const writeUrlSoon = url.writeAfterPause(lifetime, writeUrl, PAUSE_MS);

  /**
   * Takes the range from the URL, if that has changed.
   * @param {ProfileChoice} current
   */
  function followUrl(current) {
    choice = current;
    const key = keyOf(choice, url.get("t"));
    if (key === followed) return;
    followed = key;
    writeUrlSoon.cancel();
    const [start, end] = url.getNumbers("t", 2) ?? padded(firstView(choice), PROFILE_MARGIN);
    scene.range = [start, Math.max(end, start + SHORTEST_RANGE_NS)];
  }

  /**
   * Shows a range, or the nearest one that isn't too short and lies within the profile.
   * @param {Range} range
   */
  function setRange([start, end]) {
    if (!choice) return;
    const [earliest, latest] = padded([0, Math.max(choice.about.end_ns, SHORTEST_RANGE_NS)], PROFILE_MARGIN);
    const length = clamp(end - start, SHORTEST_RANGE_NS, latest - earliest);
    const middle = (start + end) / 2;
    const from = clamp(middle - length / 2, earliest, latest - length);
    scene.range = [from, from + length];
    writeUrlSoon();
    redraw();
  }

  /** Goes back to the first view. The URL may not have a `t` yet, so removing that is not enough. */
  function showAll() {
    writeUrlSoon.cancel();
    followed = null;
    url.adjust({ t: null });
    if (choice) followUrl(choice);
    redraw();
  }

  function zoomToSelection() {
    if (scene.selected) {
      const { start_ns: start, duration_ns: duration } = scene.selected;
      setRange(padded([start, start + Math.max(duration, SHORTEST_SLICE_NS)], SLICE_MARGIN));
    } else if (scene.picked) {
      setRange(padded(scene.picked, PICKED_MARGIN));
    }
  }

  return { followUrl, setRange, showAll, zoomToSelection };
}
