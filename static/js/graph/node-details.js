// Fills the details panel: with a node or a scope, or with one of the lists that come with an overlay.
/** @import { CostShare, CriticalPath, FoundNode, FoundScope, GraphCostSummary, LiveRun } from "#api" */
/** @import { LineDetails, MarkedLine, MarkedNanPath, MissingNode, NodeCosts, NodeNeighbour } from "#api" */
/** @import { CostKind } from "./types.js" */
import { el, swatch, wholePath } from "../core/dom.js";
import { count, integer, microseconds, percent } from "../core/format.js";
import { relativeWith } from "../core/live.js";
import { opColour } from "../core/theme.js";
import * as url from "../core/url.js";
import { layerTime } from "../profile/layer-time.js";
import { showLine } from "../profile/line-details.js";
import { facts, nodeLink, nodeRanking, opLinks, ranking, section, showDetails } from "../shell/details.js";
import { chosenDirection } from "./choices.js";
import { UNITS } from "./paint.js";

const MOST_LISTED = 500;
const TRACE_DEPTHS = [1, 2, 3, 5, 10, 20];
const COSTLIEST = { time: "slowest nodes", memory: "hungriest nodes" };
const WHY_NOT_IN_GRAPH =
  "TensorFlow adds, fuses and renames ops before it runs them, so not all that ran is in the graph.";

/** @param {string} text */
const remark = (text) => el("p", { class: "muted" }, text);

/**
 * Shows what the server found for a name.
 * @param {LiveRun} run
 * @param {string} name
 * @param {FoundNode | FoundScope | MissingNode} found
 * @param {NodeCosts | null} costs Null until they have arrived, and in a run without a profile.
 */
export function showFound(run, name, found, costs) {
  if ("missing" in found) {
    const why = remark(`This graph has no such node. ${WHY_NOT_IN_GRAPH}`);
    showDetails({ title: name, clears: ["node"] }, opLinks(run, name), why);
  } else if (found.kind === "op") {
    showNode(run, name, found, costs);
  } else {
    showScope(run, name, found, costs);
  }
}

/**
 * @param {LiveRun} run
 * @param {string} name
 * @param {FoundNode} node
 * @param {NodeCosts | null} costs
 */
function showNode(run, name, node, costs) {
  // The other views know an op by the name that it ran under.
  const ranAs = costs?.time.nodes[0]?.op ?? costs?.memory.nodes[0]?.op ?? node.name;
  const attributes = Object.entries(node.attributes).map(([key, text]) => [key, el("span", { class: "mono" }, text)]);
  showDetails(
    { title: node.name, subtitle: [swatch(opColour(node.name)), node.op], clears: ["node"] },
    !node.exact && drawNearestNote(name),
    opLinks(run, node.exact ? ranAs : name, node.is_variable && drawCheckpointsLink(run, node.name)),
    facts([["Device", node.device], ["Output", node.output_shapes.join(" ")], ...sizeFacts(node.parameters, costs)]),
    costs && drawFusionRemark(node, costs.time),
    costs && layerTime(run, name, { followsRange: false }),
    drawTraceControls(),
    attributes.length > 0 && section("Attributes", facts(attributes)),
    drawNeighbours("Inputs", node.input_details),
    drawNeighbours("Recipients", node.recipient_details),
  );
}

/**
 * @param {LiveRun} run
 * @param {string} name
 * @param {FoundScope} scope A scope or a fold.
 * @param {NodeCosts | null} costs
 */
function showScope(run, name, scope, costs) {
  const what = scope.function ? `The function ${scope.function}` : `A ${scope.kind}`;
  // The other views know a scope by the profile's name for it. A fold exists only here.
  const ranAs = scope.kind === "scope" ? (costs?.scope ?? scope.name) : "";
  const costKind = url.get("colour") === "memory" ? "memory" : "time";
  const costliest = costs?.[costKind].nodes ?? [];
  showDetails(
    { title: scope.name, subtitle: `${what} of ${count(scope.nodes, "node")}`, clears: ["node"] },
    !scope.exact && drawNearestNote(name),
    ranAs !== "" && opLinks(run, scope.exact ? ranAs : name, scope.parameters > 0 && drawCheckpointsLink(run, ranAs)),
    facts(sizeFacts(scope.parameters, costs)),
    costs && drawOtherWorkRemark(costs),
    costs && ranAs !== "" && layerTime(run, ranAs, { followsRange: false }),
    drawTraceControls(),
    costliest.length > 0 && section(`Its ${COSTLIEST[costKind]}`, nodeRanking(costliest, UNITS[costKind])),
  );
}

/** @param {string} name */
const drawNearestNote = (name) =>
  el("p", { class: "notice note" }, `This is the nearest to ${name}, which is no node of this graph.`);

/**
 * A link to a variable or a scope in the run's checkpoints, if it has any.
 * @param {LiveRun} run
 * @param {string} node
 */
function drawCheckpointsLink(run, node) {
  const holder = relativeWith(run, "checkpoints");
  if (!holder) return null;
  return el("a", { class: "button", href: url.runLink("checkpoints", holder.name, { node }) }, "Checkpoints");
}

/**
 * The parameters, time and memory, where they are not zero.
 * @param {number} parameters
 * @param {NodeCosts | null} costs
 */
function sizeFacts(parameters, costs) {
  /** @param {CostKind} kind */
  function costText(kind) {
    if (!costs?.[kind].value) return null;
    const { value, total } = costs[kind];
    const pass = kind === "time" && costs.only_pass ? `, ${costs.only_pass} only` : "";
    return `${UNITS[kind](value)} (${percent(value / total)})${pass}`;
  }
  return [
    ["Parameters", parameters > 0 && integer(parameters)],
    ["Time a step", costText("time")],
    ["Allocates", costText("memory")],
  ];
}

/**
 * Says why a layer's scope has more time than that pass of the layer, if that is so.
 * @param {NodeCosts} costs
 */
function drawOtherWorkRemark({ other_us: otherUs }) {
  if (otherUs === 0) return null;
  return remark(`${microseconds(otherUs)} of that is other work in this scope, such as summaries or updates.`);
}

/**
 * Says why an op's time is not what its name suggests, if that is so.
 * @param {FoundNode} node
 * @param {CostShare} time
 */
function drawFusionRemark(node, time) {
  const type = time.nodes[0]?.type;
  if (!type && time.total > 0 && time.value === 0) {
    return remark("It has no time of its own in these steps: it did not run, or ran fused into a later op.");
  }
  if (type && /fused/i.test(type) && !type.includes(node.op)) {
    return remark(`It ran as ${type}, so its cost includes the ops before it that were fused into it.`);
  }
  return null;
}

/**
 * @param {string} title
 * @param {NodeNeighbour[]} neighbours
 */
function drawNeighbours(title, neighbours) {
  const items = neighbours.slice(0, MOST_LISTED).map(drawNeighbour);
  const unlisted = neighbours.length - items.length;
  if (unlisted > 0) {
    items.push(el("li", { class: "muted" }, `${integer(unlisted)} more; “tfinspect graph --node” lists all.`));
  }
  return section(`${title} (${integer(neighbours.length)})`, el("ul", { "aria-label": title }, items));
}

/** @param {NodeNeighbour} neighbour */
function drawNeighbour({ name, op, control }) {
  const label = op === null ? name : el("a", { href: url.here({ node: name }) }, wholePath(name));
  const type = op ?? "not in the graph";
  return el("li", {}, label, el("span", { class: "muted" }, control ? ` ${type}, control` : ` ${type}`));
}

function drawTraceControls() {
  const directions = [
    drawDirection("up", "Upstream"),
    drawDirection("down", "Downstream"),
    drawDirection("both", "Both"),
  ];
  const segments = el("div", { class: "segments" }, directions);
  return section("Trace", el("div", { class: "row" }, segments, chosenDirection() && drawDepthPicker()));
}

/**
 * A link that turns tracing in one direction on, or off again.
 * @param {string} mark
 * @param {string} title
 */
function drawDirection(mark, title) {
  const isChosen = url.get("mark") === mark;
  return el("a", { href: url.here({ mark: isChosen ? null : mark }), "aria-current": isChosen && "true" }, title);
}

function drawDepthPicker() {
  const depths = TRACE_DEPTHS.map((depth) =>
    el("option", { value: depth, selected: String(depth) === url.get("depth") }, count(depth, "edge")),
  );
  const select = el("select", { "aria-label": "Depth" }, el("option", { value: "" }, "to the end"), depths);
  select.addEventListener("change", () => url.set({ depth: select.value || null }));
  return select;
}

/** @param {CriticalPath} path */
export function showCriticalPath({ value, total, length, nodes }) {
  const explanation =
    "The slowest chain of dependent ops: however many ran side by side, a step would take at least this long. " +
    `It has ${percent(value / (total || 1))} of the summed time.`;
  showDetails(
    { title: "Critical path", subtitle: `${microseconds(value)} through ${count(length, "node")}`, clears: ["mark"] },
    remark(explanation),
    section("Its slowest nodes, as they run", nodeRanking(nodes, microseconds)),
  );
}

/**
 * @param {LiveRun} run
 * @param {LineDetails} details
 * @param {MarkedLine | null | undefined} marked Nothing until it has arrived.
 */
export function showLineNodes(run, details, marked) {
  if (!marked) return showLine(run, details);
  if (marked.count === 0) return showLine(run, details, remark("No node of this graph is known to come from it."));
  const items = marked.nodes.map((name) => el("li", {}, nodeLink(name)));
  const unlisted = marked.count - items.length;
  if (unlisted > 0) items.push(el("li", { class: "muted" }, `And ${integer(unlisted)} more.`));
  showLine(run, details, section(`Its ${count(marked.count, "node")}`, el("ul", { "aria-label": "Its nodes" }, items)));
}

/** @param {MarkedNanPath} path */
export function showNanPath({ headline, nodes }) {
  const href = url.link("numerics", { recording: url.get("recording") });
  const items = nodes.slice(0, MOST_LISTED).map((name) => el("li", {}, nodeLink(name)));
  showDetails(
    { title: "NaN path", subtitle: headline, clears: { mark: "none" } },
    el("p", {}, el("a", { class: "button", href }, "Why, and on which line")),
    section("From its origin on", el("ul", { "aria-label": "NaN path" }, items)),
  );
}

/**
 * @param {CostKind} kind
 * @param {GraphCostSummary} costs
 */
export function showCostliest(kind, { nodes }) {
  const subtitle = kind === "time" ? "Time a step" : "Allocated a step";
  showDetails({ title: `The ${COSTLIEST[kind]}`, subtitle, clears: ["costliest"] }, nodeRanking(nodes, UNITS[kind]));
}

/**
 * Lists the profile's ops that matched no node, each with a link to the view that has it.
 * @param {CostKind} kind
 * @param {GraphCostSummary} costs
 */
export function showUnmatched(kind, costs) {
  const rows = costs.unmatched_ops.map(([node, value]) => {
    const href = kind === "time" ? url.link("ops", { node }) : url.link("memory", { node, tab: "ops" });
    return [el("a", { class: "with-swatch", href }, wholePath(node)), UNITS[kind](value)];
  });
  const byKernel = url.link("ops", { by: "kernel" });
  const nameless = [el("a", { href: byKernel }, "Copies and kernels that name no op"), microseconds(costs.nameless)];
  showDetails(
    { title: "Matched no node", subtitle: `${UNITS[kind](costs.unmatched)} a step`, clears: ["unmatched"] },
    remark(`${WHY_NOT_IN_GRAPH} The profile may also be of another graph.`),
    ranking(costs.nameless > 0 ? [...rows, nameless] : rows),
  );
}
