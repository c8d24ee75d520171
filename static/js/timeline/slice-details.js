// What the timeline says about a slice or a range: briefly on hover, fully in the details panel.
/** @import { LiveRun, LocatedSlice, OpRow, SliceDetails, SliceLabel, TimeByOp } from "#api" */
/** @import { TimeRange } from "../profile/choice.js" */
/** @import { Hit } from "./geometry.js" */
import { el, keepStart, swatch, wholePath } from "../core/dom.js";
import { count, integer, microseconds, moment, nanoseconds } from "../core/format.js";
import { opColour } from "../core/theme.js";
import * as url from "../core/url.js";
import { layerTime } from "../profile/layer-time.js";
import { placeText } from "../profile/place.js";
import { facts, opLinks, ranking, section, showDetails } from "../shell/details.js";
import { sliceColour } from "./paint-slices.js";
import { deviceTitle } from "./rows.js";

const LISTED_OPS = 20;
/** A kernel's name can run to thousands of letters. */
const LONGEST_TITLE = 160;
/** The start of a slice that is shorter than this is given to 10 ns, and that of any other to 1 µs. */
const SHORT_SLICE_NS = 10_000;
/** @type {Record<SliceLabel["work"], string>} */
const WORK = {
  op: "Op on the host",
  kernel: "Kernel",
  copy: "Copy",
  other: "Runtime activity",
  noise: "Thread pool bookkeeping",
};

/** @param {string} title */
const shortened = (title) => (title.length > LONGEST_TITLE ? `${title.slice(0, LONGEST_TITLE)}…` : title);

/**
 * The content of the tooltip.
 * @param {Hit} hit
 */
export function describeHover({ label, durationNs, count: inPixel }) {
  const notes = [nanoseconds(durationNs), label.type || WORK[label.work]];
  if (inPixel > 1) notes.push(`the longest of ${integer(inPixel)} here`);
  return [el("b", {}, shortened(label.title)), el("div", { class: "muted" }, notes.join(" · "))];
}

/**
 * A list of links to other slices, unless there are none.
 * @param {string} title
 * @param {LocatedSlice[]} slices
 */
function slicesSection(title, slices) {
  if (!slices.length) return null;
  const rows = slices.map((slice) => {
    const href = url.here({ slice: slice.index, node: slice.op || url.get("node") });
    return [el("a", { class: "with-swatch", href }, keepStart(slice.title)), nanoseconds(slice.duration_ns)];
  });
  return section(title, ranking(rows));
}

/** @param {SliceDetails} slice */
function sliceFacts(slice) {
  const precisionNs = slice.duration_ns < SHORT_SLICE_NS ? 10 : 1000;
  const what = slice.role === "repeat" ? `${WORK[slice.work]}, counted on another lane` : WORK[slice.work];
  return facts([
    ["Duration", nanoseconds(slice.duration_ns)],
    ["Start", moment(slice.start_ns, precisionNs)],
    ["What", what],
    slice.op !== slice.title && ["Op", slice.op],
    slice.layer !== null && ["Layer", placeText(slice)],
    ["Device", deviceTitle(slice)],
    ["Lane", slice.lane],
  ]);
}

/**
 * The kernel's full name and the profiler's own text, where they say more than the title.
 * @param {SliceDetails} slice
 */
function rawTextSections({ title, work, kernel, detail }) {
  const sections = [];
  if (kernel && kernel !== shortened(title)) {
    sections.push(section(WORK[work], el("div", { class: "mono", style: "overflow-wrap:anywhere" }, kernel)));
  }
  if (detail && detail !== kernel) {
    const style = "overflow-wrap:anywhere;white-space:pre-wrap";
    sections.push(section("As recorded", el("div", { class: "mono", style }, detail)));
  }
  return sections;
}

/**
 * @param {LiveRun} run
 * @param {SliceDetails} slice
 */
export function showSlice(run, slice) {
  const node = url.get("node");
  const layer = node !== null && node !== slice.op ? node : slice.layer;
  const subtitle = [swatch(sliceColour(slice)), slice.type || WORK[slice.work]];
  showDetails(
    { title: shortened(slice.title), subtitle, clears: ["slice", "node"] },
    slice.op !== "" && opLinks(run, slice.op),
    sliceFacts(slice),
    slice.layer !== null && layer !== null && layerTime(run, layer),
    slicesSection("Launched by", slice.launched_by),
    slicesSection("Launches", slice.launches),
    rawTextSections(slice),
  );
}

/**
 * For an op that was chosen in another view, and has no slice.
 * @param {LiveRun} run
 * @param {string} node
 */
export function showAbsentOp(run, node) {
  showDetails(
    { title: node, clears: ["slice", "node"] },
    opLinks(run, node),
    el("p", { class: "muted" }, "It did not run in this profile, or ran fused into another op."),
  );
}

/**
 * For an op that ran, but not in the chosen steps or range.
 * @param {LiveRun} run
 * @param {string} node
 * @param {LocatedSlice} longest Its longest call at any other time.
 */
export function showOpElsewhere(run, node, longest) {
  const href = url.here({ slice: longest.index, steps: null, range: null });
  const time = url.get("range") === null ? "the chosen steps" : "the chosen range";
  showDetails(
    { title: node, clears: ["slice", "node"] },
    opLinks(run, node),
    el("p", { class: "muted" }, `No call of it begins in ${time}. `, el("a", { href }, "Show its longest call")),
  );
}

/**
 * A link to an op's row on the Ops page, and its time.
 * @param {OpRow} op
 */
function opRow(op) {
  const href = url.link("ops", { node: op.name, by: "op" });
  const link = el("a", { class: "with-swatch", href }, swatch(opColour(op.name)), wholePath(op.name));
  return [link, microseconds(op.total_us)];
}

/** @param {TimeByOp} table */
function slowestOpsSection({ ops, basis }) {
  const slowest = ops.filter((op) => op.total_us > 0).slice(0, LISTED_OPS);
  if (!slowest.length) return el("p", { class: "muted" }, `No op ran on the ${basis} in this range.`);
  return section(`Summed ${basis} time in it`, ranking(slowest.map(opRow)));
}

/**
 * For a range that was dragged out.
 * @param {TimeRange} range
 * @param {TimeByOp} table The ops in it.
 * @param {string} downloadUrl The address of its trace.
 */
export function showRange(range, table, downloadUrl) {
  const lengthNs = range.end_ns - range.start_ns;
  const title = `A range of ${nanoseconds(lengthNs)}`;
  const subtitle = `From ${moment(range.start_ns, lengthNs / 100)}`;
  const buttons = [
    el("a", { class: "button", href: url.link("ops", { by: "op" }) }, `All ${count(table.ops.length, "op")} in Ops`),
    el("a", { class: "button", href: downloadUrl, download: true }, "Download"),
  ];
  showDetails(
    { title, subtitle, clears: ["range"] },
    el("div", { class: "row", style: "margin:6px 0" }, buttons),
    slowestOpsSection(table),
  );
}
