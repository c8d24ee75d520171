// Memory: each allocator's use over time, its peak, and the ops that allocate most.
import { get, whenChanged } from "../core/api.js";
import { el, setChildren, swatch } from "../core/dom.js";
import { bytes, integer, shape } from "../core/format.js";
import { opColour, theme } from "../core/theme.js";
import * as url from "../core/url.js";
import { createProfileChoice } from "../profile/choice.js";
import { facts, hideDetails, opLinks, section, showDetails } from "../shell/details.js";
import { drawRecipes } from "../shell/empty.js";
import { picker, searchBox } from "../widgets/controls.js";
import { figures } from "../widgets/notices.js";
import { barColumn, createTable, nameColumn, numberColumn, textColumn } from "../widgets/table.js";
import { createMemoryPlot } from "./plot.js";

const LISTED_TENSORS = 50;
const REPORTED = "The most that the allocator said was in use. It includes the weights, but can miss a short-lived workspace.";
const TRACED = "The highest running sum of the allocations and frees in this profile. It misses what was allocated earlier, such as the weights.";

const peakOf = (allocator) => Math.max(allocator.peak_bytes ?? 0, allocator.traced_peak_bytes ?? 0);

function showOp(run, allocator, node, type) {
  if (node === null) return hideDetails();
  const op = allocator.ops.find((row) => row.op === node);
  const live = allocator.at_peak.filter((tensor) => tensor.op === node).slice(0, LISTED_TENSORS);
  showDetails(
    { title: node, subtitle: type && [swatch(opColour(node)), type], clears: ["node"] },
    opLinks(run, node),
    op
      ? facts([["Allocated", bytes(op.allocated_bytes)], ["Blocks", integer(op.allocations)], ["At the traced peak", bytes(op.at_peak_bytes)]])
      : el("p", { class: "muted" }, `It allocated nothing from ${allocator.name} in these steps.`),
    live.length > 0 && section("Alive at the traced peak", facts(live.map((tensor) => [bytes(tensor.bytes), tensor.shape ? `${tensor.dtype ?? ""} ${shape(tensor.shape)}` : "no shape recorded"]))),
  );
}

export function createView(root, lifetime) {
  let [choice, memory, shown, rows] = [null, null, [], []];
  const allocators = picker("Allocator", (allocator) => url.set({ allocator }));
  const [filter, totals, plot] = [searchBox("Filter ops", "filter"), el("div", { class: "figures" }), createMemoryPlot(lifetime)];
  const profile = createProfileChoice(lifetime, (chosen) => {
    choice = chosen;
    load({ ...choice.names, steps: choice.steps }, choice.version);
    draw();
  }, { memory: true });
  const untimed = el("div", { class: "notice", hidden: true }, "This profile has each op's total but no frees, so there is no use over time. Newer versions of TensorFlow record them.");
  const content = el("div", { style: "display:contents", hidden: true }, totals, untimed, plot.element);
  const nothing = el(
    "div",
    { class: "message", hidden: true },
    el("h1", {}, "This profile holds no allocations"),
    el("p", {}, "A GPU's allocator always records them. A CPU's does not by default, but each of these gets them."),
    drawRecipes("profiles"),
  );
  setChildren(root, el("div", { class: "toolbar" }, profile.controls, allocators.element, filter.element), profile.problems, content, nothing);
  const show = createTable(content, lifetime, { key: "op", placeholder: "No op matches.", onChoose: (row) => url.set({ node: row.op }) });

  const load = whenChanged(lifetime, async (wanted, signal) => {
    memory = await get("memory", wanted, signal);
    draw();
  }, { essential: true });

  function draw() {
    if (memory?.profile !== choice.names.profile) return;
    const allocator = memory.allocators.find(({ name }) => name === url.get("allocator")) ?? memory.allocators[0];
    nothing.hidden = Boolean(allocator);
    content.hidden = allocators.element.hidden = filter.element.hidden = !allocator;
    if (!allocator) return hideDetails();
    allocators.update(memory.allocators.map((other) => [other.name, peakOf(other) ? `${other.name} (${bytes(peakOf(other))})` : other.name]), allocator.name);
    const size = (number) => (number === null ? "–" : bytes(number));
    setChildren(totals, figures([
      [size(allocator.traced_peak_bytes), "peak of the traced blocks", TRACED],
      [size(allocator.peak_bytes), allocator.peak_bytes === null ? "the allocator reported no peak" : "peak reported by the allocator", REPORTED],
      [bytes(allocator.allocated_bytes), "sum of all allocations"],
    ]));

    plot.element.hidden = allocator.peak_bytes === null && allocator.traced_peak_bytes === null;
    untimed.hidden = !plot.element.hidden || !allocator.ops.length;
    const peaks = [[allocator.traced_peak_bytes, allocator.traced_peak_ns, "accent"], [allocator.peak_bytes, allocator.peak_ns, "warn"]];
    const range = url.getNumbers("t", 2) ?? choice.window;
    if (!plot.element.hidden) plot.update({ names: choice.names, allocator: allocator.name, peaks, range, steps: choice.about.steps, theme: theme() }, choice.version);

    const [wanted, typeOf] = [filter.update(), (op) => (Object.hasOwn(memory.op_types, op) ? memory.op_types[op] : "")];
    if (shown[0] !== allocator || shown[1] !== wanted) {
      shown = [allocator, wanted];
      const largest = allocator.ops[0]?.allocated_bytes || 1;
      rows = allocator.ops
        .map((row) => ({ ...row, type: typeOf(row.op), share: row.allocated_bytes / largest }))
        .filter((row) => `${row.op}\n${row.type}`.toLowerCase().includes(wanted));
    }
    const columns = [
      nameColumn("Op", "op", () => true),
      textColumn("Type", "type", { widthGrow: 2, minWidth: 90 }),
      numberColumn("Blocks", "allocations", integer, { width: 76 }),
      numberColumn("At the peak", "at_peak_bytes", bytes, { width: 104, headerTooltip: "Alive at the peak of the traced blocks" }),
      barColumn("Allocated", "allocated_bytes", bytes, { width: 170 }),
    ];
    show({ columns, rows, sortBy: "-allocated_bytes", selected: url.get("node") });
    showOp(choice.run, allocator, url.get("node"), typeOf(url.get("node")));
  }

  return { update: profile.update };
}
