// The columns of the table of trainings. They are in the order of what a user asks first, since only so many fit.
/** @import { Experiment, Metric } from "#api" */
/** @import { Child } from "../core/dom.js" */
/** @import { Column, ColumnOptions } from "../widgets/table.js" */
/** @import { Facts } from "./experiments.js" */
/** @import { Row, Value } from "./rows.js" */
import { countBySeverity } from "../core/checks.js";
import { el, keepEnd, keepStart, swatch } from "../core/dom.js";
import { ago, count, date, integer, value } from "../core/format.js";
import { lastWriteOf, runLabel } from "../core/live.js";
import { shortNames } from "../core/short-names.js";
import { fontFamily } from "../core/theme.js";
import * as url from "../core/url.js";
import { chooseRun, drawMark, warnings } from "../shell/run-list.js";
import { formatter } from "../widgets/table.js";
import { compareRows, lookUp, readField, valueOf } from "./rows.js";

/**
 * What the first column shows besides the name.
 * @typedef {object} NameCells
 * @property {Map<string, string>} labels The short form of each name.
 * @property {(name: string) => string | undefined} colourOf Undefined for a training that is not charted.
 * @property {(name: string) => Child} drawBox
 */

/** Each status's sign and tone. */
const STATUSES = {
  running: ["●", ""],
  done: ["✓", "good"],
  failed: ["✕", "bad"],
  killed: ["✕", "bad"],
  restarted: ["◆", "warning"],
  stopped: ["○", "muted"],
};
/** This many settings come before the metrics, and this many metrics before the speed. */
const FIRST_SETTINGS = 4;
const FIRST_METRICS = 2;
/** The details and the CSV have the rest. */
const MOST_SETTINGS = 24;
const MOST_METRICS = 12;
const SETTING_CHARACTERS = 15;
/** A validation metric that ends worse than its best by this share of it is pointed out. */
const NOTABLY_WORSE = 0.2;
/** Widths, in pixels. */
const PADDING = 14;
const BOX_AND_SWATCH = 44;
const WIDEST_NAME = 260;
const WIDEST_SETTING = 144;
const WIDEST_TITLE = 150;
const FINDINGS_WIDTH = 176;
/** In a narrow window the findings give way, and take at most this share of it. */
const FINDINGS_SHARE = 0.14;

const ruler = /** @type {CanvasRenderingContext2D} */ (el("canvas").getContext("2d"));

/**
 * The width of a cell that has room for the longest of some texts.
 * @param {string[]} texts
 * @param {string} [font]
 */
function widthOf(texts, font = "500 13px") {
  ruler.font = `${font} ${fontFamily()}`;
  const longest = [...new Set(texts)].sort((a, b) => b.length - a.length).slice(0, 20);
  return Math.ceil(Math.max(0, ...longest.map((text) => ruler.measureText(text).width))) + PADDING;
}

/** @param {Value} setting */
export const settingText = (setting) =>
  typeof setting === "number" && !Number.isInteger(setting) ? String(Number(setting.toPrecision(6))) : String(setting);

/** @param {Experiment} experiment */
export function drawStatus({ status, status_reason: title, restarts }) {
  const [sign, tone] = STATUSES[status];
  const restartSign = restarts > 0 && status !== "restarted" && el("span", { class: "warning" }, " ◆");
  return el("span", { class: `training-status ${tone}`, title }, `${sign} ${status}`, restartSign);
}

/**
 * Such as "best 0.31 at epoch 4". Epochs count from 1, as in Keras's output and in findings.
 * @param {Metric} metric
 */
export function describeBest({ last, best, better, best_step: step, unit, non_finite_step: broken }) {
  // The last value may be of an epoch that has not ended, which can't be the best.
  const isBeaten = typeof last === "number" && best !== null && (better === "lower" ? last < best : last > best);
  const when = (/** @type {number} */ at) => `${unit} ${integer(unit === "epoch" ? at + 1 : at)}`;
  const parts = [
    best !== null && step !== null && `best ${isBeaten ? "whole epoch " : ""}${value(best)} at ${when(step)}`,
    broken !== null && `NaN or Inf at ${when(broken)}`,
  ];
  return parts.filter(Boolean).join("; ");
}

const drawNothing = () => el("span", { class: "muted" }, "–");

/**
 * @param {string} field
 * @param {[above: string, below: string]} titles The heading's two lines. The first may be empty.
 * @param {number} width
 * @param {(row: Row) => Child} draw
 * @param {ColumnOptions} [options]
 * @returns {Column<Row>}
 */
function column(field, [above, below], width, draw, options = {}) {
  const titleWidth = Math.max(widthOf([above], "11px"), widthOf([`${below} ↓`], "600 12px"));
  const title = `${above} ${below}`.trim();
  return {
    field,
    title,
    // Tabulator would treat the title as HTML.
    titleFormatter: () => el("span", { title }, above && el("small", {}, above), below),
    minWidth: Math.max(width, Math.min(titleWidth, WIDEST_TITLE)),
    formatter: formatter((_, row) => draw(row)),
    // To sort downwards, Tabulator swaps the two rows.
    sorter(_a, _b, first, second, _column, direction) {
      const [a, b] = /** @type {Row[]} */ ([first.getData(), second.getData()]);
      return direction === "asc" ? compareRows(a, b, field, false) : compareRows(b, a, field, true);
    },
    ...options,
  };
}

/** @type {ColumnOptions} */
const NUMBERS = { hozAlign: "right", headerHozAlign: "right" };

/** @param {NameCells} cells */
function nameColumn({ labels, colourOf, drawBox }) {
  /** @param {Row} row */
  function draw({ name }) {
    const link = keepEnd(labels.get(runLabel(name)) ?? name, "a", {
      href: url.runLink(url.OVERVIEW, name),
      title: name,
      onclick: (event) => chooseRun(event, name),
    });
    return el("div", { class: "with-swatch" }, drawBox(name), swatch(colourOf(name) ?? "none"), link);
  }
  const width = Math.min(widthOf([...labels.values()]) + BOX_AND_SWATCH, WIDEST_NAME);
  return column("name", ["", "Training"], width, draw, { frozen: true, cssClass: "first-column" });
}

/**
 * The gravest finding and the number of others, and then the problems with files.
 * @param {Row} row
 */
function drawFindings({ name, training, findings, check }) {
  const [gravest] = findings;
  const problems = training.runs.flatMap((run) => run.problems);
  const warned = training.runs.flatMap(warnings).length;
  const problemLink =
    problems.length > 0 &&
    el(
      "a",
      {
        class: warned ? "chip warning" : "chip",
        title: problems.map(({ message }) => message).join("\n"),
        href: url.runLink(url.OVERVIEW, name),
        onclick: (event) => chooseRun(event, name),
      },
      warned ? count(warned, "problem") : count(problems.length, "file note"),
    );
  if (!gravest) {
    const text = { waiting: "checking…", failed: "not checked", done: "none" }[check];
    return el("div", { class: "with-swatch" }, problemLink || el("span", { class: "muted" }, text));
  }
  const title = `${countBySeverity(findings)}: ${findings.map((finding) => finding.title).join("; ")}`;
  const more = findings.length > 1 && el("span", { class: "muted" }, `+${findings.length - 1}`);
  const mark = drawMark({ severity: gravest.severity, title });
  return el("div", { class: "with-swatch", title }, mark, keepStart(gravest.title), more, problemLink);
}

/**
 * @param {string} name
 * @param {Row[]} rows
 */
function settingColumn(name, rows) {
  const field = `setting:${name}`;
  const texts = rows.map((row) => settingText(valueOf(row, field) ?? ""));
  const alike = Map.groupBy(texts, (text) => text);
  const labels = shortNames([...alike.keys()], SETTING_CHARACTERS);
  // Where at least half of the rows agree, those that don't stand out.
  const usual = [...alike].find(([, same]) => same.length > 1 && 2 * same.length >= rows.length)?.[0];
  /** @param {Row} row */
  function draw(row) {
    const setting = valueOf(row, field);
    if (setting == null) return drawNothing();
    const text = settingText(setting);
    const tone = usual !== undefined && (text === usual ? "muted" : "unusual");
    return el("div", { class: tone }, keepEnd(labels.get(text) ?? text, "div", { title: text }));
  }
  // A name of several words takes both lines of the heading.
  const [, above, below] = /^(.*[^-_. ][-_. ])(.+)$/.exec(name) ?? ["", "", name];
  return column(field, [above, below], Math.min(widthOf([...labels.values()], "600 13px"), WIDEST_SETTING), draw, {
    cssClass: "setting",
    title: name,
    titleFormatter: () => el("span", { title: name }, above && el("small", {}, above), below),
  });
}

/**
 * Which way a metric is better, or null if that is not known.
 * @param {string} name
 * @param {Row[]} rows
 */
export const betterOf = (name, rows) =>
  rows.map((row) => lookUp(row.experiment?.metrics, name)).find(Boolean)?.better ?? null;

/**
 * The best of several rows' values in a metric's column, or null if there is no contest. There is none on the training
 * data if it was validated too, since a model that overfits would win it.
 * @param {string} field
 * @param {Row[]} rows
 */
export function topValue(field, rows) {
  const { name } = readField(field);
  if (betterOf(`val_${name}`, rows) !== null) return null;
  const better = betterOf(name, rows);
  const values = rows.map((row) => valueOf(row, field)).filter((each) => typeof each === "number");
  if (better === null || new Set(values).size < 2) return null;
  return values.reduce((a, b) => (better === "lower" ? Math.min(a, b) : Math.max(a, b)));
}

/**
 * Whether a metric has lost much of what it once reached.
 * @param {Metric} metric
 */
function hasWorsened({ last, best, better }) {
  if (typeof last !== "number" || best === null) return false;
  return (better === "lower" ? last - best : best - last) > NOTABLY_WORSE * Math.abs(best);
}

/**
 * A metric's last value, and its best where that means something.
 * @param {string} name
 * @param {Row[]} rows
 * @param {(field: string) => number | null} topOf
 */
function metricColumns(name, rows, topOf) {
  const better = betterOf(name, rows);
  /** @type {("last" | "best")[]} */
  const kinds = better ? ["last", "best"] : ["last"];
  return kinds.map((kind) => {
    const field = `${kind}:${name}`;
    /** @param {Row} row */
    function draw(row) {
      const metric = lookUp(row.experiment?.metrics, name);
      const number = metric?.[kind];
      if (!metric || number == null) return drawNothing();
      const title = describeBest(metric);
      if (typeof number === "string") return el("span", { class: "bad-value", title }, number.replace("inity", ""));
      const hadNan = kind === "last" && metric.non_finite_step !== null && el("span", { class: "bad-value" }, "✕ ");
      const isTop = number === topOf(field);
      if (!isTop && kind === "last" && name.startsWith("val_") && hasWorsened(metric)) {
        const attributes = { class: "worsened warning", title: `Much worse than it was: ${title}` };
        return el("span", attributes, hadNan || (better === "lower" ? "↗ " : "↘ "), value(number));
      }
      return el("span", { class: isTop && "top-value", title }, hadNan, isTop && "★ ", value(number));
    }
    const headerSortStartingDir = better === "higher" ? "desc" : "asc";
    const texts = rows.map((row) => `★ ${value(lookUp(row.experiment?.metrics, name)?.[kind])}`);
    // Room for four decimals keeps the columns still while most metrics change.
    const width = widthOf(["★ 0.0000", ...texts], "600 13px");
    return column(field, [name, kind], width, draw, { ...NUMBERS, headerSortStartingDir });
  });
}

/** @param {Row} row */
function drawRate({ experiment }) {
  const rate = experiment?.examples_per_second;
  if (rate == null) return drawNothing();
  return rate >= 100 ? integer(rate) : value(rate);
}

/** @param {Row} row */
function drawLastWrite({ training }) {
  const time = lastWriteOf(training);
  return el("time", { class: "muted", title: date(time) }, ago(time));
}

/**
 * The first `most` names, and the one that the URL sorts by wherever it is.
 * @param {string[]} names
 * @param {number} most
 */
function shownOf(names, most) {
  const sorted = readField(url.get("sort") ?? "").name;
  return names.filter((name, index) => index < most || name === sorted);
}

/**
 * The metrics that some of the rows have. Those that half of them have come first.
 * @param {Row[]} rows
 * @param {Facts} facts
 */
export function metricsOf(rows, facts) {
  const uses = Map.groupBy(
    rows.flatMap((row) => Object.keys(row.experiment?.metrics ?? {})),
    (name) => name,
  );
  const isRare = (/** @type {string} */ name) => Number(2 * (uses.get(name)?.length ?? 0) < rows.length);
  return facts.metrics.filter((name) => uses.has(name)).sort((a, b) => isRare(a) - isRare(b));
}

/**
 * Whether a setting is the same wherever it is known, as Keras's version is. A script's flag tells by its absence too.
 * @param {string} name
 * @param {Row[]} rows
 */
function isOnlyUnrecorded(name, rows) {
  const known = rows.map((row) => valueOf(row, `setting:${name}`)).filter((setting) => setting != null);
  return !name.startsWith("-") && new Set(known).size === 1 && 2 * known.length > rows.length;
}

/**
 * @param {Row[]} rows All that the run list's filter leaves. The table's own filter changes no column.
 * @param {Facts} facts
 * @param {NameCells} nameCells
 * @param {(field: string) => number | null} topOf
 * @returns {Column<Row>[]}
 */
export function columnsOf(rows, facts, nameCells, topOf) {
  const differs = (/** @type {string} */ name) => new Set(rows.map((row) => valueOf(row, `setting:${name}`))).size > 1;
  const settings = shownOf(facts.telling.filter(differs), MOST_SETTINGS);
  const first = settings.filter((name) => !isOnlyUnrecorded(name, rows)).slice(0, FIRST_SETTINGS);
  const later = settings.filter((name) => !first.includes(name));
  const metrics = shownOf(metricsOf(rows, facts), MOST_METRICS).map((name) => metricColumns(name, rows, topOf));
  const statuses = rows.map(({ experiment }) => `● ${experiment?.status ?? ""}${experiment?.restarts ? " ◆" : ""}`);
  const findingsWidth = Math.round(Math.min(FINDINGS_WIDTH, FINDINGS_SHARE * innerWidth));
  const hasRates = rows.some((row) => row.experiment?.examples_per_second != null);
  const downwards = /** @type {const} */ ({ headerSortStartingDir: "desc" });
  const rate = column("examples_per_second", ["examples", "a sec"], widthOf(["000,000"]), drawRate, {
    ...NUMBERS,
    ...downwards,
  });
  return [
    nameColumn(nameCells),
    column("status", ["", "Status"], widthOf(statuses), ({ experiment }) => experiment && drawStatus(experiment)),
    column("findings", ["", "Findings"], findingsWidth, drawFindings, { widthGrow: 4, ...downwards }),
    ...first.map((name) => settingColumn(name, rows)),
    ...metrics.slice(0, FIRST_METRICS).flat(),
    ...(hasRates ? [rate] : []),
    ...later.map((name) => settingColumn(name, rows)),
    ...metrics.slice(FIRST_METRICS).flat(),
    column("last_write", ["", "Last wrote"], widthOf([date(0)]), drawLastWrite, downwards),
  ];
}
