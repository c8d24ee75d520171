// Loads what the URL selects on the timeline: a slice, an op, a line of code or a range. It shows its details, and
// brings it on screen.
/** @import { LocatedSlice, SliceDetails } from "#api" */
/** @import { LineName } from "../core/line.js" */
/** @import { ProfileChoice, TimeRange } from "../profile/choice.js" */
/** @import { Scene, TimelineNames } from "./scene.js" */
/** @import { Stage } from "./stage.js" */
/** @import { Zoom } from "./zoom.js" */
import { apiUrl, get, whenChanged } from "../core/api.js";
import { chosenLine, NO_LINE } from "../core/line.js";
import * as url from "../core/url.js";
import { chosenRange } from "../profile/choice.js";
import { createLineChoice, showLine } from "../profile/line-details.js";
import { getTimeByOp } from "../profile/time-table.js";
import { hideDetails } from "../shell/details.js";
import { ALL_LANES } from "./lane-choice.js";
import { laneKey } from "./rows.js";
import { showAbsentOp, showOpElsewhere, showRange, showSlice } from "./slice-details.js";
import { padded, SHORTEST_RANGE_NS } from "./zoom.js";

/**
 * @typedef {object} Selected
 * @property {TimelineNames} names
 * @property {string | null} index
 * @property {string | null} node
 * @property {LineName | null} line
 * @property {TimeRange | null} range
 * @property {string | null} steps
 */

/** A slice that takes less than this share of the screen is too thin to notice. */
const THIN_SHARE = 1 / 300;
/** Such a slice is zoomed to with this many times its length on each side. */
const THIN_SLICE_MARGIN = 40;

/**
 * The changes to the URL that select a slice, and with it its op for the other pages. They name the profile, since in
 * a newer one the same index is another slice.
 * @param {string | null | undefined} profile
 * @param {number} index
 * @param {string | null} op
 */
export const selecting = (profile, index, op) => ({ profile, slice: index, node: op || null, range: null, ...NO_LINE });

/**
 * Brings a slice's time on screen, changing as little as will do.
 * @param {Scene} scene
 * @param {Zoom} zoom
 * @param {LocatedSlice} slice
 * @param {boolean} mustStandOut Whether it must also be wide enough to notice, as one that wasn't clicked must.
 */
function revealTime(scene, zoom, { start_ns: start, duration_ns: duration }, mustStandOut) {
  const [from, to] = scene.range;
  const length = Math.max(duration, SHORTEST_RANGE_NS);
  if (mustStandOut && length < (to - from) * THIN_SHARE) {
    zoom.setRange(padded([start, start + length], THIN_SLICE_MARGIN));
  } else if (start > to || start + duration < from) {
    const middle = start + duration / 2;
    zoom.setRange([middle - (to - from) / 2, middle + (to - from) / 2]);
  }
}

/**
 * Brings a row on screen, and unfolds its lane if need be.
 * @param {Scene} scene
 * @param {Stage} stage
 * @param {number} row
 */
function revealRow(scene, stage, row) {
  const findLane = () => scene.layout.lanes.find(({ first_row: first, rows }) => row >= first && row < first + rows);
  // Changing the URL updates the view at once, and with it the layout.
  if (!findLane()) url.adjust({ lanes: ALL_LANES });
  const lane = findLane();
  if (!lane) return;
  if (!scene.layout.rowTops.has(row)) url.adjust({ unfold: [...url.getAll("unfold"), laneKey(lane)] });
  stage.scrollToRow(row);
}

/**
 * The slice with this index, or else the node's or the line's longest, if possible within the chosen time.
 * @param {Selected} selected
 * @param {AbortSignal} signal
 */
async function fetchSlice({ names, index, node, line, range, steps }, signal) {
  if (index === null && node === null && line === null) return null;
  return get("timeline/slice", { ...names, index, node, ...line, ...(range ?? { steps }) }, signal);
}

/**
 * @param {AbortSignal} lifetime
 * @param {Scene} scene
 * @param {Stage} stage
 * @param {Zoom} zoom
 */
export function createSelection(lifetime, scene, stage, zoom) {
  /** @type {ProfileChoice} Set before anything is loaded. */
  let choice;
  /** @type {Selected} What the URL selects. */
  let wanted;
  /** @type {{ selected: Selected, slice: SliceDetails | null, showPanel: () => void } | null} */
  let loaded = null;
  /** The query that the panel's links carry. It is drawn again for any other. */
  let shownFor = "";
  /** A link with a zoom of its own is taken at its word. */
  let keepsView = url.get("t") !== null;
  const lineChoice = createLineChoice(lifetime, showLoaded);

  function showChosenLine() {
    const details = lineChoice.details();
    if (details) showLine(choice.run, details);
  }

  /**
   * @param {Selected} selected
   * @param {AbortSignal} signal
   */
  async function load(selected, signal) {
    const { names, index, node, line, range } = selected;
    const answer = await fetchSlice(selected, signal);
    const found = answer?.slice ?? null;
    const slice = index !== null || answer?.is_in_chosen_time ? found : null;
    let showPanel = hideDetails;
    if (line !== null && index === null && node === null) {
      showPanel = showChosenLine;
    } else if (slice) {
      showPanel = () => showSlice(choice.run, slice);
    } else if (found && node !== null) {
      showPanel = () => showOpElsewhere(choice.run, node, found);
    } else if (node !== null) {
      showPanel = () => showAbsentOp(choice.run, node);
    } else if (range) {
      const table = await getTimeByOp({ ...choice.names, ...range }, signal);
      showPanel = () => showRange(range, table, apiUrl("trace", { ...names, ...range }));
    }
    loaded = { selected, slice, showPanel };
    scene.selected = showPanel === showChosenLine ? null : slice;
    showLoaded();
    stage.redraw();
  }
  const loadIfChanged = whenChanged(lifetime, load);

  function showLoaded() {
    if (!loaded || JSON.stringify(loaded.selected) !== JSON.stringify(wanted)) return;
    shownFor = location.search;
    loaded.showPanel();
    reveal(loaded.selected, loaded.slice);
  }

  /**
   * Brings a slice on screen. That is done once for an entry of the history, so that the user can look elsewhere, and
   * finds it so after a reload or Back.
   * @param {Selected} selected
   * @param {LocatedSlice | null} slice
   */
  function reveal({ names, index, node, line, steps }, slice) {
    const before = /** @type {Partial<Selected> | null | undefined} */ (url.noted("revealed"));
    const now = { profile: names.profile, index, node, line, steps };
    const isAsked = !keepsView && JSON.stringify(before) !== JSON.stringify(now);
    url.note("revealed", now);
    keepsView = false;
    if (!slice || !isAsked) return;
    // A click needs no zoom, and whoever picks other steps wants to see them whole.
    const wasClicked = index !== null && url.get("find") === null;
    const hasOtherSteps = before?.steps !== undefined && before.steps !== steps;
    revealTime(scene, zoom, slice, !wasClicked && !hasOtherSteps);
    if (slice.row !== null) revealRow(scene, stage, slice.row);
  }

  return {
    /**
     * @param {ProfileChoice} current
     * @param {TimelineNames} names
     */
    followUrl(current, names) {
      choice = current;
      const { steps } = choice;
      const range = chosenRange();
      wanted = { names, index: url.get("slice"), node: url.get("node"), line: chosenLine(), range, steps };
      lineChoice.update({ ...choice.names, ...(range ?? { steps }) }, choice.version);
      if (location.search !== shownFor) showLoaded();
      loadIfChanged(wanted);
    },
    /** Brings the selection on screen, even if it has been there before. */
    revealAgain() {
      url.note("revealed", null);
      showLoaded();
    },
  };
}
