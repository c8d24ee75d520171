// What the timeline says about a slice: briefly on hover, fully in the details panel.
import { el, swatch } from "../core/dom.js";
import { integer, moment, nanoseconds } from "../core/format.js";
import { facts, opLinks, section, showDetails } from "../shell/details.js";
import { sliceColour } from "./paint.js";

const WORK = { op: "Op on the host", kernel: "Kernel", copy: "Copy", other: "Runtime activity", noise: "Thread pool bookkeeping" };

export const describeHover = ({ label, durationNs, count }) => [
  el("b", {}, label.title),
  el("div", { class: "muted" }, [nanoseconds(durationNs), label.type || WORK[label.work], count > 1 && `the longest of ${integer(count)} here`].filter(Boolean).join(" · ")),
];

export function showSlice(run, slice) {
  showDetails(
    { title: slice.title, subtitle: [swatch(sliceColour(slice)), slice.type || WORK[slice.work]], clears: ["slice", "node"] },
    slice.op && opLinks(run, slice.op),
    facts([
      ["Duration", nanoseconds(slice.duration_ns)],
      ["Start", moment(slice.start_ns, slice.duration_ns < 1e4 ? 10 : 1000)],
      ["What", WORK[slice.work] + (slice.role === "repeat" ? ", counted on another lane" : "")],
      slice.op !== slice.title && ["Op", slice.op],
      ["Device", [slice.host, slice.device].filter(Boolean).join(" · ")],
      ["Lane", slice.lane],
    ]),
    slice.kernel && slice.kernel !== slice.title && section(WORK[slice.work], el("div", { class: "mono", style: "overflow-wrap:anywhere" }, slice.kernel)),
    slice.detail && slice.detail !== slice.kernel && section("As recorded", el("div", { class: "mono", style: "overflow-wrap:anywhere;white-space:pre-wrap" }, slice.detail)),
  );
}

export function showAbsentOp(run, node) {
  showDetails({ title: node, clears: ["slice", "node"] }, opLinks(run, node), el("p", { class: "muted" }, "It did not run in this profile, or ran fused into another op."));
}
