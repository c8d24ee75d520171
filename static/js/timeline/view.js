// The Timeline page: every slice of a profile, by device and lane.
//
// This module joins the parts around one scene. `zoom` and `selection` follow the URL, `gestures` change it, `tiles`
// fetches the slices for what is on screen, and `paint` draws them on the `stage`.
/** @import { TimelineTrack } from "#api" */
/** @import { ProfileChoice } from "../profile/choice.js" */
/** @import { CreateView } from "../shell/pages.js" */
/** @import { Lane } from "./rows.js" */
/** @import { Range, Scene, TimelineNames } from "./scene.js" */
import { apiUrl, get, whenChanged } from "../core/api.js";
import { el, keepStart, setChildren } from "../core/dom.js";
import { chosenLine, NO_LINE } from "../core/line.js";
import * as url from "../core/url.js";
import { chooseSteps, createProfileChoice } from "../profile/choice.js";
import { toggle } from "../widgets/controls.js";
import { GUTTER, laneNameAt, RULER, sliceAt, stepAt } from "./geometry.js";
import { addGestures } from "./gestures.js";
import { createLaneChoice } from "./lane-choice.js";
import { paintTimeline } from "./paint.js";
import { arrange, laneKey } from "./rows.js";
import { emptyScene } from "./scene.js";
import { createSearch, searchedText } from "./search.js";
import { createSelection, selecting } from "./selection.js";
import { createStage } from "./stage.js";
import { createStrip } from "./strip.js";
import { createMemoryTrack, createTiles } from "./tiles.js";
import { createZoom } from "./zoom.js";

const HINT =
  "Scroll to zoom, drag to move, or use W A S D. Shift-drag, or drag along the ruler, for the ops in a range.";
const ABOUT_EVERYTHING = "Also show the lanes that only repeat others, and thread pool bookkeeping";
const ABOUT_DOWNLOAD = "These steps as a Chrome trace, for Perfetto";

/**
 * The allocator that the memory track shows: the fullest, or null. A replayed step's memory has a clock of its own, and
 * so no place among these steps.
 * @param {ProfileChoice} choice
 */
function allocatorOf({ run, names, about }) {
  const isReplayed = run.profiles.find(({ name }) => name === names.profile)?.replayed;
  return isReplayed ? null : (about.allocators.at(0) ?? null);
}

/** Which slices to mark: the matches of the search, or else those of the selected node or line. */
function chosenMarks() {
  const text = searchedText();
  const node = url.get("node");
  if (text) return { text };
  return node === null ? chosenLine() : { node };
}

/** @param {Lane} lane */
function toggleFolding(lane) {
  const unfolded = new Set(url.getAll("unfold"));
  const key = laneKey(lane);
  if (unfolded.has(key)) unfolded.delete(key);
  else unfolded.add(key);
  url.adjust({ unfold: [...unfolded] });
}

/**
 * A click chooses a step on the ruler, folds or unfolds a lane in the gutter, and elsewhere selects a slice or nothing.
 * @param {Scene} scene
 * @param {number} x
 * @param {number} y
 * @param {string | undefined} profile
 */
function clickAt(scene, x, y, profile) {
  if (y < RULER) {
    const step = stepAt(scene, x);
    if (step) chooseSteps(step.name);
  } else if (x < GUTTER) {
    const lane = laneNameAt(scene, x, y);
    if (lane?.foldable) toggleFolding(lane);
  } else {
    const hit = sliceAt(scene, x, y);
    url.set(hit ? selecting(profile, hit.index, hit.label.op) : { slice: null, node: null, range: null, ...NO_LINE });
  }
}

/** @type {CreateView} */
export function createView(root, lifetime) {
  /** @type {ProfileChoice | null} */
  let choice = null;
  /** @type {{ names: TimelineNames, tracks: TimelineTrack[] } | null} The timeline whose tracks have arrived. */
  let loaded = null;

  const scene = emptyScene();
  const profile = createProfileChoice(lifetime, update);
  const stage = createStage(lifetime, scene, drawFrame);
  const zoom = createZoom(lifetime, scene, stage.redraw);
  const selection = createSelection(lifetime, scene, stage, zoom);
  const strip = createStrip(scene, zoom.setRange);
  const whereToLook = () => ({ ...loaded?.names, time_ns: Math.round(scene.range[0]) });
  const search = createSearch(lifetime, whereToLook, selection.revealAgain);
  const requestTile = createTiles(lifetime, scene, (tile) => {
    scene.tile = tile;
    search.showCount(tile.matches);
    stage.redraw();
  });
  const requestMemory = createMemoryTrack(lifetime, scene, (curve) => {
    scene.memory = curve;
    stage.redraw();
  });
  const requestTracks = whenChanged(lifetime, loadTracks);

  const everything = toggle("Repeats and noise", "everything", ABOUT_EVERYTHING);
  const laneChoice = createLaneChoice();
  const fit = el("button", { onclick: zoom.showAll }, "Fit");
  const download = el("a", { class: "button", download: true, title: ABOUT_DOWNLOAD }, "Download");
  const buttons = el("span", { class: "row push" }, fit, download);
  const toolbar = el("div", { class: "toolbar" }, profile.controls, laneChoice.element, search.elements, buttons);
  const footer = el("div", { class: "hint" }, keepStart(HINT), everything.element);
  setChildren(root, toolbar, profile.problems, strip.element, stage.scroller, footer, stage.tooltip);

  /** @type {(x: number, y: number) => void} */
  const click = (x, y) => clickAt(scene, x, y, choice?.names.profile);
  const { setRange, zoomToSelection, showAll } = zoom;
  const actions = { setRange, zoomToSelection, showAll, click, pick, hover: stage.hover };
  addGestures(stage.scroller, stage.canvas, scene, actions, lifetime);

  /**
   * @param {Range} range
   * @param {boolean} isDone
   */
  function pick(range, isDone) {
    scene.picked = range;
    if (isDone) url.set({ range: range.join(), slice: null, node: null, ...NO_LINE });
    stage.redraw();
  }

  /** Paints what there is, and asks for whatever else the screen now needs. */
  function drawFrame() {
    if (!choice || !loaded) return;
    paintTimeline(stage.canvas, scene);
    strip.paint();
    requestTile({ ...loaded.names, ...chosenMarks() }, choice.version);
    const allocator = allocatorOf(choice);
    requestMemory(allocator === null ? null : { ...choice.names, allocator }, choice.version);
  }

  /** @param {TimelineNames} names */
  function isLoaded(names) {
    return JSON.stringify(names) === JSON.stringify(loaded?.names);
  }

  /**
   * @param {TimelineNames} names
   * @param {AbortSignal} signal
   */
  async function loadTracks(names, signal) {
    const answer = await get("timeline", names, signal);
    if (!isLoaded(names)) scene.tile = null;
    if (names.profile !== loaded?.names.profile) scene.memory = null;
    loaded = { names, tracks: answer.tracks };
    scene.busy = answer.busy;
    everything.element.hidden = answer.hidden_slices === 0;
    if (choice) update(choice);
  }

  /** @param {ProfileChoice} chosen */
  function update(chosen) {
    choice = chosen;
    const names = { ...choice.names, everything: everything.update() };
    requestTracks(names, choice.version);
    if (!loaded || !isLoaded(names)) return;
    scene.steps = choice.about.steps;
    scene.endNs = choice.about.end_ns;
    scene.picked = url.getNumbers("range", 2);
    const { tracks, isCompact } = laneChoice.update(loaded.tracks, choice.about.devices);
    scene.layout = arrange(tracks, new Set(url.getAll("unfold")), allocatorOf(choice) !== null, isCompact);
    download.href = apiUrl("trace", { ...names, steps: choice.steps });
    search.update(names, choice.version);
    zoom.followUrl(choice);
    stage.followUrl();
    selection.followUrl(choice, names);
    stage.redraw();
  }

  return { update: profile.update };
}
