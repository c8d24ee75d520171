// The Memory page: what fills each allocator, whether that grows, and why a job ran out. Each tab is a pane of its own.
/** @import { AllocatorSummary, LineDetails, LiveRun, MemoryOverview } from "#api" */
/** @import { GetParameters } from "#routes" */
/** @import { ProfileChoice } from "../profile/choice.js" */
/** @import { Absence } from "../shell/empty.js" */
/** @import { CreateView } from "../shell/pages.js" */
/** @import { CreatePane } from "../widgets/controls.js" */
import { get, whenChanged } from "../core/api.js";
import { el, setChildren } from "../core/dom.js";
import { bytes, percent } from "../core/format.js";
import * as url from "../core/url.js";
import { createProfileChoice } from "../profile/choice.js";
import { createLineChip, createLineChoice, showLine } from "../profile/line-details.js";
import { hideDetails } from "../shell/details.js";
import { drawRecipes } from "../shell/empty.js";
import { panes, picker, searchBox, tabs } from "../widgets/controls.js";
import { figures } from "../widgets/notices.js";
import { createAlive } from "./alive.js";
import { createFailure } from "./failure.js";
import { createOps, showOp } from "./ops.js";
import { createOutlook } from "./outlook.js";

/** @typedef {{ op: string, layer: string, type?: string, kind?: string }} Filterable A block or an op. */
/**
 * What the panes about a profile show.
 * @typedef {object} AllocatorState
 * @property {ProfileChoice} choice
 * @property {AllocatorSummary} allocator
 * @property {number} steps What a total is divided by to give a step's share.
 * @property {string} filter Differs whenever `matches` does.
 * @property {(row: Filterable) => boolean} matches Whether a row has the filter's text, and is the selected line's.
 */

const REPORTED =
  "The most that the allocator said was in use. It includes the weights, but can miss a short-lived workspace.";
const TRACED =
  "The highest running sum of the allocations and frees in this profile. " +
  "It misses what was allocated earlier, such as the weights.";
const WHOLE =
  "The traced peak and what was allocated before the profile, such as the weights: the height of the chart.";
const FRAGMENTED = "At the peak, the share of the allocator's free bytes that lay outside its largest free chunk.";
const PROFILE_TABS = { alive: "Alive", ops: "By op", outlook: "Growth and batch" };

/** @param {AllocatorSummary} allocator */
const peakOf = (allocator) => Math.max(allocator.peak_bytes ?? 0, allocator.traced_peak_bytes ?? 0);

/** @param {AllocatorSummary} allocator */
function allocatorOption(allocator) {
  const peak = peakOf(allocator);
  return [allocator.name, peak ? `${allocator.name} (${bytes(peak)})` : allocator.name];
}

/**
 * The figures above the pane.
 * @param {AllocatorSummary} allocator
 * @param {boolean} replayed
 */
function headline(allocator, replayed) {
  const { traced_peak_bytes: traced, peak_bytes: reported, limit_bytes: limit, fragmentation, growth } = allocator;
  const earlier = allocator.earlier_bytes ?? 0;
  const leak = el("a", { class: "warning", href: url.here({ tab: "outlook" }) }, `+${bytes(growth.bytes_per_step)}`);
  return figures([
    traced !== null && [bytes(traced), `traced peak, ${replayed ? "replayed" : "measured"}`, TRACED],
    traced !== null && earlier > 0 && [bytes(traced + earlier), "with what was there before", WHOLE],
    reported !== null && [bytes(reported), "allocator's peak", REPORTED],
    limit !== null && [bytes(limit), `limit, ${percent(peakOf(allocator) / limit)} used`],
    fragmentation !== null && [percent(fragmentation), "fragmentation", FRAGMENTED],
    growth.leaks && [leak, "growth a step", growth.message],
    traced === null && [bytes(allocator.allocated_bytes), "sum of all allocations"],
  ]);
}

/** @type {CreatePane<undefined>} The pane for a profile without allocations. */
function createNothing(root) {
  const title = el("h1", {}, "This profile holds no allocations");
  const reason = "A GPU's allocator always records them. A CPU's does not by default, but each of these gets them.";
  root.append(el("div", { class: "message" }, title, el("p", {}, reason), drawRecipes("profiles")));
  return hideDetails;
}

/** @type {CreatePane<undefined>} The pane while a profile loads. */
const createBlank = () => hideDetails;

/**
 * @param {string} tab
 * @param {AllocatorSummary} allocator
 * @returns {CreatePane<AllocatorState>}
 */
function paneOf(tab, allocator) {
  if (tab === "outlook") return createOutlook;
  // An old profile has each op's total but no frees, and so nothing that is alive.
  return tab === "ops" || allocator.traced_peak_bytes === null ? createOps : createAlive;
}

/**
 * @param {string} filter In lower case.
 * @param {LineDetails | null} line
 * @returns {(row: Filterable) => boolean}
 */
function matcher(filter, line) {
  const ops = line && new Set(line.ops.map(({ name }) => name));
  return ({ op, type = "", layer, kind = "" }) =>
    (!ops || ops.has(op)) && `${op}\n${type}\n${layer}\n${kind}`.toLowerCase().includes(filter);
}

/** @type {CreateView} */
export function createView(root, lifetime) {
  /** @type {LiveRun | undefined} */
  let run;
  /** @type {Absence | null} */
  let absence = null;
  /** @type {ProfileChoice | null} */
  let choice = null;
  /** @type {MemoryOverview | null} */
  let memory = null;

  const tabBar = tabs({ sort: null });
  const profile = createProfileChoice(lifetime, onProfile, { memory: true });
  const allocatorPicker = picker("Allocator", (allocator) => url.set({ allocator, at: null, t: null, block: null }));
  const filterBox = searchBox("Filter", "filter");
  const lineChoice = createLineChoice(lifetime, draw);
  const lineChip = createLineChip();
  const filters = [filterBox.element, lineChip.element];
  const totals = el("div", { class: "figures" });
  const controls = el("div", { style: "display:contents" }, profile.controls);
  const toolbar = el("div", { class: "toolbar" }, tabBar.element, controls);
  const heading = el("div", { class: "toolbar memory-heading" }, totals, allocatorPicker.element, filters);
  const content = el("div", { style: "display:contents" });
  setChildren(root, toolbar, profile.problems, heading, content);
  const showPane = panes(content, lifetime);

  /**
   * @param {GetParameters<"memory">} wanted
   * @param {AbortSignal} signal
   */
  async function loadMemory(wanted, signal) {
    memory = await get("memory", wanted, signal);
    draw();
  }
  const load = whenChanged(lifetime, loadMemory, { essential: true });

  /** @param {ProfileChoice} chosen */
  function onProfile(chosen) {
    choice = chosen;
    load({ ...choice.names, steps: choice.steps, brief: true }, choice.version);
    lineChoice.update({ ...choice.names, steps: choice.steps }, choice.version);
    draw();
  }

  function draw() {
    const hasProfile = Boolean(run?.profiles.length);
    const failureTab = { oom: run?.logs.length ? "⚠ Out of memory" : "Out of memory" };
    const tab = tabBar.update({ ...(hasProfile ? PROFILE_TABS : {}), ...failureTab });
    const loaded = tab !== "oom" && memory?.profile === choice?.names.profile ? memory : null;
    toolbar.hidden = !hasProfile;
    controls.hidden = tab === "oom";
    profile.problems.hidden = tab === "oom";
    heading.hidden = !loaded?.allocators.length;
    filterBox.element.hidden = tab === "outlook";
    lineChip.update(tab !== "outlook");
    if (tab === "oom") showPane(createFailure, { run, absence });
    else if (!loaded || !choice) showPane(createBlank);
    else if (loaded.allocators.length === 0) showPane(createNothing);
    else drawAllocator(tab, choice, loaded);
  }

  /**
   * Shows the allocator in the URL, or else the fullest.
   * @param {string} tab
   * @param {ProfileChoice} chosen
   * @param {MemoryOverview} overview
   */
  function drawAllocator(tab, chosen, { allocators, replayed, step_count: stepCount }) {
    const allocator = allocators.find(({ name }) => name === url.get("allocator")) ?? allocators[0];
    allocatorPicker.update(allocators.map(allocatorOption), allocator.name);
    setChildren(totals, headline(allocator, replayed));
    const [text, line, node] = [filterBox.update(), lineChoice.details(), url.get("node")];
    const filter = JSON.stringify([text, line?.file, line?.line, line?.ops.length]);
    const state = { choice: chosen, allocator, steps: Math.max(stepCount, 1), filter, matches: matcher(text, line) };
    showPane(paneOf(tab, allocator), state);
    if (line && node === null) showLine(chosen.run, line);
    else showOp(state, node);
  }

  return {
    update(currentRun, currentAbsence) {
      run = currentRun;
      absence = currentAbsence;
      draw();
      if (run?.profiles.length) profile.update(run);
    },
  };
}
