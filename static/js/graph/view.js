// The Graph page: scopes that open in place, coloured by what each node costs.
//
// Four things are loaded, each again only when the part of the URL that it depends on changes: the picture, the
// selected node, that node's costs, and the overlay of colours and marks. After each, `decorate` shows all there is.
/** @import { GraphLevel, GraphOverlay, LineDetails, LiveRun, NodeCosts } from "#api" */
/** @import { GetAnswer, GetParameters } from "#routes" */
/** @import { View } from "../shell/pages.js" */
/** @import { AsideChoices } from "./aside.js" */
/** @import { FileFormat } from "./save.js" */
/** @import { DrawnBox, GraphSource } from "./types.js" */
import { get, whenChanged } from "../core/api.js";
import { el, setChildren } from "../core/dom.js";
import { isSameLine, NO_LINE } from "../core/line.js";
import { sourceOf, trainingOf } from "../core/live.js";
import * as url from "../core/url.js";
import { chosenStep } from "../learning/choice.js";
import { profileVersion } from "../profile/choice.js";
import { createLineChoice } from "../profile/line-details.js";
import { hideDetails } from "../shell/details.js";
import { showMenu } from "../widgets/menu.js";
import { notices } from "../widgets/notices.js";
import { asideChoices, createMoveKeeper, isAside, moveBox } from "./aside.js";
import { nodeName, opens } from "./boxes.js";
import { chosenColouring, isCost, isMeasure, markedLine, markParameters, profileParameters } from "./choices.js";
import { createBreadcrumbs, createButtons, createFooter, createToolbar } from "./controls.js";
import { createLayouter } from "./layout.js";
import {
  showCostliest,
  showCriticalPath,
  showFound,
  showLineNodes,
  showNanPath,
  showUnmatched,
} from "./node-details.js";
import { legendEntries, paint, showSelection } from "./paint.js";
import { save } from "./save.js";
import { loadZoomLibrary, Stage } from "./stage.js";

/** A first picture with at least this many levels open gets breadcrumbs, to say where it is. */
const LEVELS_FOR_BREADCRUMBS = 3;

/**
 * The node or scope that the URL names.
 * @typedef {object} Selection
 * @property {string} name
 * @property {string} version That of the graph in which it was looked up.
 * @property {GetAnswer<"graph/node">} found
 * @property {{ id: string, path: string[] } | null} box Its box and the levels around that, unless it is missing.
 * @property {NodeCosts | null} costs
 */

/**
 * @param {HTMLElement} root
 * @param {AbortSignal} lifetime
 * @returns {View}
 */
export function createView(root, lifetime) {
  /** @type {LiveRun} */
  let run;
  /** @type {GraphSource} */
  let source;
  /** @type {string | null} The version of the graph that is drawn, which lags behind that of `source`. */
  let drawnVersion = null;
  /** Whether the URL asks for another picture than the one that is drawn. */
  let isDrawing = true;
  /** @type {string[]} The boxes that are open in the drawn picture. */
  let openIds = [];
  /** @type {Selection | null} */
  let selection = null;
  /** @type {{ asked: GetParameters<"graph/overlay">, version: string | null, answer: GraphOverlay } | null} */
  let overlay = null;
  /** @type {{ heldId?: string, addedId?: string }} For the next picture: a box to keep in place, and one to reveal. */
  let afterRedraw = {};
  /** A link that says where to look is taken at its word, whatever it selects. */
  let keepsView = url.get("view") !== null;

  const layOut = createLayouter(lifetime);
  const fetchLevel = createLevelCache(lifetime);
  const followMoves = createMoveKeeper();
  const stage = new Stage(lifetime, { onActivate, onMenu });
  const toolbar = createToolbar(lifetime, () => source, goToNode);
  // The time makes each request a new one, so that the same format can be saved twice.
  const buttons = createButtons({
    fit: () => stage.fit(),
    reset,
    save: (format) => saveAs({ format, at: Date.now() }),
  });
  const breadcrumbs = createBreadcrumbs(stage);
  const footer = createFooter();
  const problems = el("div", { style: "display:contents" });
  stage.element.append(breadcrumbs.element, buttons.element);
  setChildren(root, toolbar.element, problems, stage.element, footer.element);

  const updatePicture = whenChanged(lifetime, loadPicture, { essential: true });
  const updateSelection = whenChanged(lifetime, loadSelection);
  const updateCosts = whenChanged(lifetime, loadCosts);
  const updateOverlay = whenChanged(lifetime, loadOverlay);
  const saveAs = whenChanged(lifetime, savePicture);
  const lineChoice = createLineChoice(lifetime, decorate);

  // What the user does.

  /**
   * Opens or closes a scope. A node, or a scope with Shift, is selected instead.
   * @param {DrawnBox} box
   * @param {MouseEvent | KeyboardEvent} event
   */
  function onActivate(box, event) {
    if (!opens(box) || event.shiftKey) {
      url.set({ node: nodeName(box) });
      return;
    }
    afterRedraw.heldId = box.id;
    const open = box.inner ? openIds.filter((id) => id !== box.id) : [...openIds, box.id];
    // An empty id keeps the parameter in the URL, which tells “nothing is open” from “as it first opens”.
    url.set({ open: open.length ? open : [""] });
  }

  /**
   * @param {DrawnBox} box
   * @param {MouseEvent} event
   */
  function onMenu(box, { clientX, clientY }) {
    const node = nodeName(box);
    showMenu(clientX, clientY, [
      [box.isAside ? "Add to the main graph" : "Remove from the main graph", () => moveToOtherSide(box)],
      ["Show details", () => url.set({ node })],
      ["Trace upstream", () => url.set({ node, mark: "up" })],
      ["Trace downstream", () => url.set({ node, mark: "down" })],
    ]);
  }

  /** @param {DrawnBox} box */
  function moveToOtherSide(box) {
    const all = [...(stage.picture?.boxes.values() ?? [])];
    const held = box.holder ?? all.find((other) => other !== box && !other.isAside);
    afterRedraw = { heldId: held?.id, addedId: box.isAside ? box.id : undefined };
    moveBox(box.id, box.isAside ? "main" : "aside");
  }

  function reset() {
    url.set({ open: null, node: null, view: null, mark: null, main: null, aside: null, ...NO_LINE });
  }

  /**
   * Selects a node and brings it into view, even if it is selected already.
   * @param {string} node
   */
  function goToNode(node) {
    url.set({ node });
    url.note("revealed", null);
    revealSelection();
  }

  /** @param {{ format: FileFormat, at: number }} wanted */
  async function savePicture({ format }) {
    if (!stage.picture) return;
    await save(stage.scene, stage.picture.whole, legendEntries(chosenColouring(run), currentOverlay()), format);
  }

  // What is loaded.

  /**
   * @param {{ graph: GraphSource, open: string[], aside: AsideChoices, roomForCost: boolean }} wanted
   * @param {AbortSignal} signal
   */
  async function loadPicture({ graph, open, aside, roomForCost }, signal) {
    isDrawing = true;
    const [top] = await Promise.all([fetchLevel(graph, ""), loadZoomLibrary()]);
    const isFirstPicture = open.length === 0;
    const ids = isFirstPicture ? top.opening : open.filter((id) => id !== "");
    // The layout would ask for these one after another, so they are all sent for now.
    if (isFirstPicture) ids.forEach((id) => fetchLevel(graph, id));
    const layout = await layOut({
      fetchLevel: (id) => fetchLevel(graph, id),
      open: new Set(ids),
      roomForCost,
      isAside: (box) => isAside(aside, box),
    });
    if (signal.aborted) return;

    isDrawing = false;
    stage.show(layout, drawnVersion === graph.version ? afterRedraw.heldId : undefined, ids.at(-1));
    stage.reveal(stage.box(afterRedraw.addedId));
    afterRedraw = {};
    drawnVersion = graph.version;
    openIds = ids;
    setChildren(problems, notices(top.problems));
    refresh();
    revealSelection();
  }

  /**
   * @param {{ graph: GraphSource, name: string | null }} wanted
   * @param {AbortSignal} signal
   */
  async function loadSelection({ graph, name }, signal) {
    if (name === null) {
      selection = null;
    } else {
      const found = await get("graph/node", { ...namesOf(graph), node: name, missing_ok: true }, signal);
      selection = { name, version: graph.version, found, box: "missing" in found ? null : found, costs: null };
    }
    refresh();
    revealSelection();
  }

  /**
   * Opens the levels around the selection, and brings it into view. That is done once for an entry of the history, so
   * that the user can close them and look elsewhere, and finds it so after a reload or Back.
   */
  function revealSelection() {
    const name = url.get("node");
    const isLoaded = name === null || (selection?.name === name && selection.version === source.version);
    if (isDrawing || !isLoaded) return;
    const key = JSON.stringify([source.graph, name]);
    if (name !== null && selection?.box && url.noted("revealed") !== key) {
      const closedIds = selection.box.path.filter((id) => !openIds.includes(id));
      if (closedIds.length) return url.adjust({ open: [...openIds, ...closedIds] });
      if (!keepsView) stage.reveal(stage.box(selection.box.id));
    }
    url.note("revealed", key);
    keepsView = false;
  }

  /**
   * @param {GetParameters<"graph/node/costs"> | null} wanted
   * @param {AbortSignal} signal
   */
  async function loadCosts(wanted, signal) {
    const askedFor = selection;
    if (!wanted || !askedFor) return;
    askedFor.costs = await get("graph/node/costs", wanted, signal);
    decorate();
  }

  /**
   * @param {GetParameters<"graph/overlay"> | null} asked
   * @param {AbortSignal} signal
   */
  async function loadOverlay(asked, signal) {
    const version = drawnVersion;
    overlay = asked && { asked, version, answer: await get("graph/overlay", asked, signal) };
    decorate();
    openToLine();
  }

  /** Opens the levels around the marked line's first node, and brings it into view. That is done only once. */
  function openToLine() {
    const marked = overlay?.answer.line;
    const line = markedLine(run);
    const revealed = /** @type {typeof line} */ (url.noted("revealedLine") ?? null);
    if (!marked?.count || isDrawing || url.get("node") !== null || isSameLine(revealed, line)) return;
    url.note("revealedLine", line);
    if (url.get("open") !== null && url.get("view") !== null) return; // The link says where to look.
    const [first] = marked.nodes;
    const closedIds = marked.path.filter((id) => !openIds.includes(id));
    if (closedIds.length === 0) return stage.reveal(stage.box(first));
    afterRedraw.addedId = first;
    url.adjust({ open: [...openIds, ...closedIds] });
  }

  /** What to ask for as the overlay of the drawn levels, or null if they need none. */
  function overlayParameters() {
    const colour = chosenColouring(run);
    const mark = markParameters(run);
    if (!stage.picture || drawnVersion !== source.version || (colour === "structure" && !mark)) return null;
    const scope = [...stage.picture.levels.keys()];
    return { ...namesOf(source), ...profileParameters(run), ...mark, colour, scope, sample: chosenStep() };
  }

  /** Asks for what depends on the picture and the selection, and shows what is there already. */
  function refresh() {
    const profile = profileParameters(run);
    const recordingVersions = run.recordings.map((recording) => recording.version);
    const revision = `${drawnVersion} ${profile && profileVersion(run, profile.profile)} ${recordingVersions}`;
    toolbar.update(run, revision);
    updateCosts(profile && selection?.box ? { ...namesOf(source), ...profile, node: selection.name } : null, revision);
    // The layers of a training that goes on are sampled again and again.
    const samples =
      isMeasure(chosenColouring(run)) && (trainingOf(run.name)?.runs ?? [run]).map((each) => each.revision);
    updateOverlay(overlayParameters(), `${revision} ${samples}`);
    if (profile) lineChoice.update({ run: run.name, ...profile }, revision);
    decorate();
  }

  // What is shown.

  /** The overlay, unless it is for another colouring or another version of the graph. */
  function currentOverlay() {
    if (!overlay || overlay.asked.colour !== chosenColouring(run)) return null;
    return overlay.version === drawnVersion && drawnVersion === source.version ? overlay.answer : null;
  }

  /** Brings the panel, the buttons, the colours and the breadcrumbs up to date with all that has arrived. */
  function decorate() {
    const answer = currentOverlay();
    fillDetailsPanel(run, selection, answer, lineChoice.details());
    buttons.update(run, answer);
    const hasNoNanPath = answer?.bad_path === null && overlay?.asked.mark === "nan";
    buttons.offerNanPath(run.recordings.length > 0 && !hasNoNanPath);
    if (!stage.picture) return;

    const selected = stage.box(selection?.box?.id);
    if (!selection) stage.refit();
    paint(stage.picture, chosenColouring(run), answer);
    showSelection(stage.picture, selected?.id);
    footer.updateLegend(run, answer);
    breadcrumbs.update(selected ?? lastOpenedBox() ?? null);
  }

  /** Where the breadcrumbs lead while nothing is selected. */
  function lastOpenedBox() {
    if (url.get("open") === null && openIds.length < LEVELS_FOR_BREADCRUMBS) return undefined;
    return openIds.map((id) => stage.box(id)).findLast((box) => box !== undefined);
  }

  /** @param {LiveRun} currentRun */
  function update(currentRun) {
    run = currentRun;
    const { name, version } = sourceOf(run, "graphs", url.get("graph"));
    source = { run: run.name, graph: name, version: `${name} ${version}` };
    const moves = followMoves(source);
    if (moves) {
      url.adjust(moves); // That calls `update` again.
      return;
    }
    footer.updateSwitch();
    const roomForCost = chosenColouring(run) !== "structure";
    updatePicture({ graph: source, open: url.getAll("open"), aside: asideChoices(), roomForCost });
    if (!isDrawing) stage.followUrl();
    updateSelection({ graph: source, name: url.get("node") });
    refresh();
  }

  return { update };
}

/**
 * The API's parameters that name a graph.
 * @param {GraphSource} source
 */
const namesOf = ({ run, graph }) => ({ run, graph });

/**
 * Returns a function that asks for a level, and keeps the answers until it is given another version of the graph.
 * @param {AbortSignal} lifetime
 */
function createLevelCache(lifetime) {
  /** @type {string | null} */
  let version = null;
  /** @type {Map<string, Promise<GraphLevel>>} */
  let levels = new Map();

  /** @type {(source: GraphSource, id: string) => Promise<GraphLevel>} */
  return (source, id) => {
    if (source.version !== version) {
      version = source.version;
      levels = new Map();
    }
    const cache = levels;
    let level = cache.get(id);
    if (!level) {
      level = get("graph", { ...namesOf(source), scope: id }, lifetime);
      cache.set(id, level);
      level.catch(() => cache.delete(id)); // The next call tries again.
    }
    return level;
  };
}

/**
 * Shows the selection; or else the list that the URL asks for; or else the marked path or line; or else nothing.
 * @param {LiveRun} run
 * @param {Selection | null} selection
 * @param {GraphOverlay | null} overlay
 * @param {LineDetails | null} line
 */
function fillDetailsPanel(run, selection, overlay, line) {
  const colouring = chosenColouring(run);
  const costs = overlay?.costs;
  if (selection) showFound(run, selection.name, selection.found, selection.costs);
  else if (costs && isCost(colouring) && url.get("unmatched") !== null) showUnmatched(colouring, costs);
  else if (costs && isCost(colouring) && url.get("costliest") !== null) showCostliest(colouring, costs);
  else if (overlay?.path) showCriticalPath(overlay.path);
  else if (overlay?.bad_path) showNanPath(overlay.bad_path);
  else if (line) showLineNodes(run, line, overlay?.line);
  else hideDetails();
}
