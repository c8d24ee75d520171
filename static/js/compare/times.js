// Tables of times before and after, each row with bars that show the spread between its steps.
/** @import { ComparedOp, ComparedTime, Comparison, TimeSpread } from "#api" */
/** @import { Child } from "../core/dom.js" */
import { el } from "../core/dom.js";
import { integer, microseconds } from "../core/format.js";
import * as url from "../core/url.js";
import { rowName } from "./names.js";

/** A row that seems to have changed by this share, though noise may be the cause, gets a question mark. */
const LARGE_CHANGE = 0.25;

/**
 * A change, given as a share of the value before: 0.25 is "+25%", 1.5 is "2.5×" and 11 is "12×".
 * @param {number | null} share
 */
export function signed(share) {
  if (share === null) return "";
  const factor = share + 1;
  if (factor >= 10) return `${factor.toFixed(0)}×`;
  if (factor >= 2) return `${factor.toFixed(1)}×`;
  const percent = Math.round(share * 100);
  if (percent === 0) return "±0%";
  return `${percent < 0 ? "−" : "+"}${Math.abs(percent)}%`;
}

/**
 * What the times in an answer's rows are those of.
 * @param {Pick<Comparison, "per">} answer
 */
export const each = ({ per }) => (per === "example" ? "an example" : "a step");

/**
 * One side's bar, with a line over it from quartile to quartile. It is empty for a side that lacks the row.
 * @param {string} side
 * @param {TimeSpread | null} times
 * @param {"median_us" | "mean_us"} figure
 * @param {number} longestUs The time that fills the whole width.
 */
function spreadBar(side, times, figure, longestUs) {
  if (!times) return el("div");
  /** @param {number} us */
  const width = (us) => `${(100 * us) / (longestUs || 1)}%`;
  const middleHalf = `half of the steps lie between ${microseconds(times.low_us)} and ${microseconds(times.high_us)}`;
  const bar = el("i", { style: `width:${width(times[figure])}` });
  const line = el("u", { style: `left:${width(times.low_us)};width:${width(times.high_us - times.low_us)}` });
  return el("div", { title: `${side}: ${microseconds(times[figure])}; ${middleHalf}` }, bar, times.steps > 1 && line);
}

/**
 * The bars for before and after.
 * @param {Pick<ComparedTime, "before" | "after" | "verdict">} row
 * @param {number} longestUs
 * @param {"median_us" | "mean_us"} [figure] What the length of a bar stands for.
 */
export function spreadBars({ before, after, verdict }, longestUs, figure = "median_us") {
  const bars = [spreadBar("Before", before, figure, longestUs), spreadBar("After", after, figure, longestUs)];
  return el("div", { class: "spread", "data-verdict": verdict }, bars);
}

/**
 * The change as a share, or "added" or "removed". One that looks large, though noise may be the cause, says so.
 * @param {ComparedTime} row
 */
function relativeChange({ before, after, change, verdict }) {
  if (!before || !after) return verdict;
  const isUnclear = verdict === "unknown" && Math.abs(change ?? 0) >= LARGE_CHANGE;
  return isUnclear ? el("span", { title: "Unclear: this may be noise." }, `${signed(change)}?`) : signed(change);
}

/**
 * @param {ComparedTime} row
 * @param {Child} name
 * @param {number} longestUs
 */
function drawRow(row, name, longestUs) {
  const verdict = row.matters ? row.verdict : "same";
  const change = `${row.change_us < 0 ? "−" : "+"}${microseconds(Math.abs(row.change_us))}`;
  const noise = row.noise_us !== null && `±${microseconds(row.noise_us)}`;
  return el(
    "tr",
    { "data-verdict": verdict },
    el("td", {}, name),
    el("td", { class: "number" }, row.before && microseconds(row.before.median_us)),
    el("td", { class: "number" }, row.after && microseconds(row.after.median_us)),
    el("td", { class: "number", "data-change": true }, change),
    el("td", { class: "number", "data-change": true }, relativeChange(row)),
    el("td", { class: "number", "data-noise": true }, noise),
    el("td", {}, spreadBars({ ...row, verdict }, longestUs)),
  );
}

/** @param {string} title */
function drawHeader(title) {
  const figures = ["Before", "After", "Change", ""].map((text) => el("th", { class: "number" }, text));
  const aboutNoise = "How much single steps differ. A smaller change is not called one.";
  const aboutBars = "Bars are medians; the line spans the middle half of the steps.";
  const noise = el("th", { class: "number", title: aboutNoise }, "Noise");
  const bars = el("th", { title: aboutBars }, "Before, after");
  return el("thead", {}, el("tr", {}, el("th", {}, title), figures, noise, bars));
}

/**
 * @template {ComparedTime} Row
 * @param {string} title
 * @param {Row[]} rows
 * @param {(row: Row) => Child} drawName
 */
export function timeTable(title, rows, drawName) {
  const longestUs = Math.max(...rows.flatMap(({ before, after }) => [before?.high_us ?? 0, after?.high_us ?? 0]));
  const drawnRows = rows.map((row) => drawRow(row, drawName(row), longestUs));
  return el("table", { class: "changes times" }, drawHeader(title), el("tbody", {}, drawnRows));
}

/**
 * The tab Layers or Ops. Each name leads to the Ops page of the run that has it.
 * @param {Comparison} answer
 * @param {"layers" | "ops"} tab
 */
export function drawTimes(answer, tab) {
  /** @param {ComparedTime | ComparedOp} row */
  function drawName(row) {
    const { run, profile } = row.after ? answer.after : answer.before;
    const selection = "op" in row ? { node: row.op } : { by: "layer", node: row.name };
    return rowName(row, url.runLink("ops", run, { profile, ...selection }));
  }
  const unlisted = answer.counts[tab] - answer[tab].length;
  return [
    timeTable(`Summed ${answer.basis} time ${each(answer)}`, answer[tab], drawName),
    unlisted > 0 && el("p", { class: "muted" }, `${integer(unlisted)} more changed by less.`),
  ];
}

/**
 * The tab Devices: each one's compute, the largest change first.
 * @param {Comparison} answer
 */
export function drawDevices({ devices, counts, per }) {
  /** @param {ComparedTime} row */
  const drawName = ({ name, name_before: before }) => (before && before !== name ? `${name} (was ${before})` : name);
  const unlisted = counts.devices - devices.length;
  return [
    timeTable(`Compute, in elapsed time ${each({ per })}`, devices, drawName),
    unlisted > 0 && el("p", { class: "muted" }, `${integer(unlisted)} more changed by less.`),
  ];
}
