// The details panel for a row of the op table.
/** @import { LiveRun, OpRow } from "#api" */
/** @import { AnyRow, TimeTable } from "../profile/time-table.js" */
import { el, swatch, wholePath } from "../core/dom.js";
import { count, integer, microseconds, percent } from "../core/format.js";
import { opColour } from "../core/theme.js";
import * as url from "../core/url.js";
import { layerTime } from "../profile/layer-time.js";
import { INFERRED, placeText } from "../profile/place.js";
import { facts, opLinks, ranking, section, showDetails } from "../shell/details.js";
import { opLine } from "../widgets/op-line.js";
import { GROUPINGS } from "./columns.js";
import { kernelOrigin } from "./kernel-origin.js";

const LISTED_OPS = 15;
/** A kernel's name can run to thousands of letters. */
const LONGEST_TITLE = 160;

/**
 * A time as a fact, or nothing if it is zero.
 * @param {string} title
 * @param {number} us
 */
const timeFact = (title, us) => (us > 0 ? [title, microseconds(us)] : null);

/** @param {AnyRow} row */
function summedSection(row) {
  const phases =
    "forward_us" in row ? [timeFact("Forward", row.forward_us), timeFact("Backward", row.backward_us)] : [];
  const list = facts([
    ["Calls", integer(row.calls)],
    timeFact("Device", row.device_us),
    timeFact("Host, total", row.host_us),
    timeFact("Host, self", row.self_us),
    ...phases,
    ["Share", percent(row.share)],
    !("forward_us" in row) && timeFact("In a step", row.per_step_us ?? 0),
  ]);
  return section("forward_us" in row ? "Its own ops, summed" : "Summed", list);
}

/**
 * @param {AnyRow} row
 * @param {boolean} ofSteps Whether its `step_share` is a part of the steps' time, rather than of all the time.
 */
function elapsedSection(row, ofSteps) {
  if (row.elapsed_us === 0) return null;
  const share = [ofSteps ? "Of the step" : "Of the time", percent(row.step_share)];
  return section("Elapsed", facts([timeFact("Running for", row.elapsed_us), share]));
}

/**
 * @param {AnyRow} row
 * @param {"device" | "host"} side
 */
function oneCallSection(row, side) {
  if (row[`${side}_us`] === 0) return null;
  const list = facts([
    timeFact("Mean", row[`${side}_mean_us`]),
    timeFact("p50", row[`${side}_p50_us`]),
    timeFact("p95", row[`${side}_p95_us`]),
  ]);
  return section(`One call on the ${side}`, list);
}

/**
 * @param {AnyRow} row
 * @param {boolean} ofSteps
 */
function timeSections(row, ofSteps) {
  const isLayer = "forward_us" in row;
  const oneCall = isLayer ? [] : [oneCallSection(row, "device"), oneCallSection(row, "host")];
  return [summedSection(row), elapsedSection(row, ofSteps), oneCall];
}

/** @param {OpRow[]} ops The slowest first. */
function slowestOpsSection(ops) {
  const rows = ops.slice(0, LISTED_OPS).map((op) => {
    const href = url.here({ by: "op", node: op.name, filter: null });
    const link = el("a", { class: "with-swatch", href }, swatch(opColour(op.name)), wholePath(op.name));
    return [link, microseconds(op.total_us)];
  });
  return section("Its slowest ops", ranking(rows));
}

/**
 * @param {LiveRun} run
 * @param {OpRow} op
 * @param {boolean} ofSteps
 */
export function showOp(run, op, ofSteps) {
  const inferred = op.inferred_us > 0;
  const href = url.here({ by: "layer", node: op.layer, scope: null, filter: null });
  const layerLink = el("a", { href }, placeText({ layer: op.layer, phase: op.phase, inferred }));
  showDetails(
    { title: op.name, subtitle: [swatch(opColour(op.name)), op.type], clears: ["node"] },
    opLinks(run, op.name),
    facts([["Layer", layerLink]]),
    inferred && el("p", { class: "muted" }, INFERRED),
    timeSections(op, ofSteps),
  );
}

/**
 * For an op that was chosen in another view, and is no row of the table.
 * @param {LiveRun} run
 * @param {string} name
 */
export function showAbsentOp(run, name) {
  showDetails(
    { title: name, clears: ["node"] },
    opLinks(run, name),
    el("p", { class: "muted" }, "It did not run in this part of the profile, or ran fused into another op."),
  );
}

/**
 * For a layer or a scope that is no row of the table.
 * @param {LiveRun} run
 * @param {string} name
 * @param {OpRow[]} ops All of its ops, the slowest first.
 */
export function showScope(run, name, ops) {
  const totalUs = ops.reduce((sum, op) => sum + op.total_us, 0);
  const share = ops.reduce((sum, op) => sum + op.share, 0);
  const summed = facts([
    ["Time", microseconds(totalUs)],
    ["Share", percent(share)],
  ]);
  showDetails(
    { title: name, subtitle: count(ops.length, "op"), clears: ["node"] },
    opLinks(run, name),
    layerTime(run, name),
    section("These ops, summed", summed),
    slowestOpsSection(ops),
  );
}

/**
 * For a layer, scope, type or kernel.
 * @param {LiveRun} run
 * @param {TimeTable} table
 * @param {AnyRow} row
 * @param {OpRow[]} ops The group's own, the slowest first.
 */
export function showGroup(run, { by, of_steps: ofSteps }, row, ops) {
  /** @type {(path: string, title: string) => HTMLElement} */
  const button = (path, title) => el("a", { class: "button", href: url.link(path, { node: row.name }) }, title);
  const isNode = by === "layer" || by === "scope";
  const isRealScope = isNode && !row.name.startsWith("("); // Not a stand-in such as "(optimizer)".
  const buttons = [];
  if (isRealScope && run.graphs.length > 0) buttons.push(button("graph", "Graph"));
  if (isRealScope || by === "layer") buttons.push(button("timeline", "Timeline"));
  const isCut = by === "kernel" && row.name.length > LONGEST_TITLE;
  const title = isCut ? `${row.name.slice(0, LONGEST_TITLE)}…` : row.name;
  showDetails(
    { title, subtitle: GROUPINGS[by], clears: [isNode ? "node" : "row"] },
    el("div", { class: "row", style: "margin:6px 0 10px" }, buttons),
    by === "layer" && isRealScope && opLine(run, row.name),
    by === "layer" && layerTime(run, row.name),
    by === "kernel" && kernelOrigin(run, row.name),
    timeSections(row, ofSteps),
    ops.length > 0 && slowestOpsSection(ops),
    isCut && section("Its full name", el("div", { class: "mono whole-path" }, row.name)),
  );
}
