// Where a kernel comes from, for the details of its row: the ops that launched it, and its longest call.
/** @import { KernelCall, KernelOp, LiveRun } from "#api" */
/** @import { GetParameters } from "#routes" */
import { get, whenChanged } from "../core/api.js";
import { el, setChildren, swatch, wholePath } from "../core/dom.js";
import { count, integer, microseconds } from "../core/format.js";
import { NO_LINE } from "../core/line.js";
import { opColour } from "../core/theme.js";
import * as url from "../core/url.js";
import { chosenProfile, chosenRange, profileVersion } from "../profile/choice.js";
import { ranking, section } from "../shell/details.js";

const LISTED_OPS = 15;
/** A kernel's name can run to thousands of letters, and this many do to search the timeline for it. */
const SEARCHED_LETTERS = 100;

const box = el("div", { class: "kernel-origin" });

/** @param {KernelCall} call */
function drawCallLink({ slice, title, duration_us: durationUs }) {
  const href = url.link("timeline", { slice, find: title.slice(0, SEARCHED_LETTERS), node: null, ...NO_LINE });
  const link = el("a", { class: "button", href }, `Longest call in the Timeline (${microseconds(durationUs)})`);
  return el("div", { class: "row" }, link);
}

/** @param {KernelOp[]} ops */
function drawOps(ops) {
  if (!ops.length) return el("p", { class: "muted" }, "The profile names no op that launched it.");
  const rows = ops.slice(0, LISTED_OPS).map(({ name, calls, total_us: totalUs }) => {
    const href = url.here({ by: "op", node: name, row: null, filter: null, scope: null, ...NO_LINE });
    const attributes = { class: "with-swatch", href, title: count(calls, "call") };
    return [el("a", attributes, swatch(opColour(name)), wholePath(name)), microseconds(totalUs)];
  });
  const unlisted = ops.length - rows.length;
  const rest = unlisted > 0 && el("p", { class: "muted" }, `And ${integer(unlisted)} more.`);
  return section(`Launched by ${count(ops.length, "op")}`, ranking(rows), rest);
}

/**
 * @param {GetParameters<"ops/kernel">} wanted
 * @param {AbortSignal} signal
 */
async function fillBox(wanted, signal) {
  box.ariaBusy = "true";
  const { ops, longest } = await get("ops/kernel", wanted, signal);
  setChildren(box, longest && drawCallLink(longest), drawOps(ops));
  box.ariaBusy = "false";
}
const load = whenChanged(new AbortController().signal, fillBox);

/**
 * An element that fills itself.
 * @param {LiveRun} run
 * @param {string} name The kernel's row.
 */
export function kernelOrigin(run, name) {
  const profile = chosenProfile(run);
  const time = chosenRange() ?? { steps: url.get("steps") };
  load({ run: run.name, profile, name, ...time }, profileVersion(run, profile));
  return box;
}
