// The controls around the picture: the pickers above it, the buttons and breadcrumbs on it, and the legend below.
// Most of them only change the URL, from which view.js then draws the page again.
/** @import { GraphOverlay, LiveRun } from "#api" */
/** @import { MenuItem } from "../widgets/menu.js" */
/** @import { FileFormat } from "./save.js" */
/** @import { Stage } from "./stage.js" */
/** @import { DrawnBox, GraphSource } from "./types.js" */
import { get, whenChanged } from "../core/api.js";
import { el, renewChildren } from "../core/dom.js";
import { count } from "../core/format.js";
import * as url from "../core/url.js";
import { ORDINARY, profileOptions, stepOption } from "../profile/choice.js";
import { picker } from "../widgets/controls.js";
import { showMenu } from "../widgets/menu.js";
import { asideChoices } from "./aside.js";
import { nodeName } from "./boxes.js";
import * as choices from "./choices.js";
import { createFinder } from "./finder.js";
import { drawLegend } from "./paint.js";

/**
 * The search box, and the pickers of the graph, the colouring, the profile and the step.
 * @param {AbortSignal} lifetime
 * @param {() => GraphSource} currentSource
 * @param {(name: string) => void} onFind Gets the node that was chosen in the search box.
 */
export function createToolbar(lifetime, currentSource, onFind) {
  const graphs = picker("Graph", (graph) => url.set({ graph, open: null, view: null, main: null, aside: null }));
  const colours = picker("Colour", (colour) =>
    url.set({ colour: colour === "structure" ? null : colour, unmatched: null }),
  );
  const profiles = picker("Profile", (profile) => url.set({ profile, steps: null }));
  const steps = picker("Step", (step) => url.set({ steps: step || null }));
  steps.element.hidden = true;
  const finder = createFinder(lifetime, currentSource, onFind);
  const parts = [graphs.element, finder.element, colours.element, profiles.element, steps.element];
  const updateSteps = whenChanged(lifetime, loadSteps);

  /**
   * @param {{ run: string, profile: string, steps: string | null } | null} wanted
   * @param {AbortSignal} signal
   */
  async function loadSteps(wanted, signal) {
    const about = wanted && (await get("profile", { run: wanted.run, profile: wanted.profile }, signal));
    const all = about?.steps ?? [];
    const ordinary = about?.ordinary_steps ? [[ORDINARY, `Mean of ${about.ordinary_steps} ordinary`]] : [];
    steps.element.hidden = all.length < 2 && !wanted?.steps;
    steps.update([["", `Mean of ${all.length}`], ...ordinary, ...all.map(stepOption)], wanted?.steps ?? "");
  }

  /**
   * @param {LiveRun} run
   * @param {string} revision Changes when the run's files do.
   */
  function update(run, revision) {
    const graphOptions = run.graphs.map(({ name, nodes }) => [name, `${name} (${count(nodes ?? 0, "node")})`]);
    graphs.update(graphOptions, currentSource().graph);
    finder.update();
    colours.update(choices.offeredColourings(run), choices.chosenColouring(run));
    const used = choices.usesProfile(run) ? choices.profileParameters(run) : null;
    profiles.element.hidden = !used || profileOptions(run).length < 2;
    if (used) profiles.update(profileOptions(run), used.profile);
    updateSteps(used && { run: run.name, ...used }, revision);
  }

  return { element: el("div", { class: "toolbar one-line" }, parts), update };
}

/**
 * The buttons that float on the picture.
 * @param {{ fit: () => void, reset: () => void, save: (format: FileFormat) => void }} actions
 */
export function createButtons({ fit, reset, save }) {
  const fitButton = el("button", { onclick: fit }, "Fit");
  const resetButton = el("button", { onclick: reset, title: "Back to the first picture" }, "Reset");
  const saveButton = el("button", { onclick: showSaveMenu }, "Save");
  const costliest = el("button", { hidden: true, onclick: listCostliest });
  const criticalTitle = "The slowest chain of dependent ops";
  const critical = el("button", { title: criticalTitle, onclick: toggleCriticalPath }, "Critical path");
  const nanPath = el("button", { title: "The way that the first NaN or Inf took", onclick: toggleNanPath }, "NaN path");

  function showSaveMenu() {
    const { left, bottom } = saveButton.getBoundingClientRect();
    /** @type {MenuItem[]} */
    const items = [
      ["As SVG", () => save("svg")],
      ["As PNG", () => save("png")],
    ];
    showMenu(left, bottom, items);
  }

  /**
   * @param {LiveRun} run
   * @param {GraphOverlay | null} overlay
   */
  function update(run, overlay) {
    costliest.hidden = !overlay?.costs?.nodes.length;
    costliest.textContent = choices.chosenColouring(run) === "memory" ? "Hungriest" : "Slowest";
    critical.hidden = !run.profiles.length;
    critical.ariaPressed = String(choices.showsCriticalPath(run));
    nanPath.ariaPressed = String(choices.showsNanPath(run));
  }

  /** @param {boolean} isOffered */
  function offerNanPath(isOffered) {
    nanPath.hidden = !isOffered;
  }

  const buttons = [fitButton, resetButton, saveButton, costliest, critical, nanPath];
  return { element: el("div", { class: "row tools" }, buttons), update, offerNanPath };
}

const listCostliest = () => url.set({ costliest: 1, unmatched: null, node: null });
const listUnmatched = () => url.set({ unmatched: 1, costliest: null, node: null });
const toggleNanPath = () => url.set({ mark: choices.wantsNanPath() ? "none" : "nan" });

function toggleCriticalPath() {
  if (url.get("mark") === "critical") url.set({ mark: null, view: null });
  else url.set({ mark: "critical", node: null, view: null, unmatched: null, costliest: null });
}

/**
 * A row of buttons for a box and the open boxes around it.
 * @param {Stage} stage
 */
export function createBreadcrumbs(stage) {
  const element = el("div", { class: "crumbs", role: "navigation", "aria-label": "Breadcrumbs" });

  /** @param {DrawnBox} box */
  function drawCrumb(box) {
    function onclick() {
      url.set({ node: nodeName(box) });
      stage.fit(box);
    }
    return el("button", { onclick }, box.text);
  }

  /** @param {DrawnBox | null} innermost */
  function update(innermost) {
    const crumbs = [];
    for (let box = innermost; box; box = box.holder) crumbs.unshift(drawCrumb(box));
    if (innermost) crumbs.unshift(el("button", { onclick: () => stage.fit() }, "Top"));
    renewChildren(element, crumbs);
  }

  return { element, update };
}

/** The line below the picture: the legend, and the switch for moving auxiliary boxes aside. */
export function createFooter() {
  const legend = el("span", { class: "legend" });
  const automatic = el("input", { type: "checkbox" });
  automatic.addEventListener("change", () => url.set({ flat: automatic.checked ? null : 1, view: null }));
  const title = "Move savers, initialisers, summaries, gradients and high-degree nodes out of the main graph";

  function updateSwitch() {
    automatic.checked = asideChoices().automatic;
  }

  /**
   * @param {LiveRun} run
   * @param {GraphOverlay | null} overlay
   */
  function updateLegend(run, overlay) {
    renewChildren(legend, drawLegend(choices.chosenColouring(run), overlay, listUnmatched));
  }

  const label = el("label", { title }, automatic, "Auxiliary nodes aside");
  return { element: el("div", { class: "hint" }, legend, label), updateSwitch, updateLegend };
}
