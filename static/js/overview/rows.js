// The table of trainings as plain data: its rows, which of them pass the filter, their order, and their CSV.
/** @import { Experiment, RunFinding } from "#api" */
/** @import { Training } from "../core/live.js" */
/** @import { Facts } from "./experiments.js" */
import { checkOf, findingsOf, SEVERITIES } from "../core/checks.js";
import { alternativesOf, naturalOrder, parseNumber } from "../core/format.js";
import { lastWriteOf } from "../core/live.js";

/**
 * @typedef {object} Row
 * @property {string} name
 * @property {Experiment | undefined} experiment Undefined until the server has told of it.
 * @property {RunFinding[]} findings The gravest first.
 * @property {"waiting" | "failed" | "done"} check
 * @property {Training} training
 */
/** @typedef {string | number | boolean | null | undefined} Value */

/** The numbers that JSON has no way to write. */
const NOT_FINITE = new Set(["NaN", "Infinity", "-Infinity"]);
const COMPARISON = /^(.+?)(<=|>=|<|>|=)(.+)$/;
const PLAIN_FIELDS = ["name", "status", "findings", "examples_per_second", "last_write"];

/**
 * @param {Training} training
 * @param {Facts} facts
 * @returns {Row}
 */
export function rowOf(training, facts) {
  const { name, runs } = training;
  const ended = runs.some((run) => checkOf(run)?.revision === null) ? "failed" : "done";
  const check = runs.every(checkOf) ? ended : "waiting";
  return { name, training, experiment: facts.byName.get(name), findings: findingsOf(runs), check };
}

/**
 * Splits a field such as "best:val_loss" into its kind and the name of its metric or setting.
 * @param {string} field
 */
export function readField(field) {
  const [kind] = field.split(":", 1);
  return { kind, name: field.slice(kind.length + 1) };
}

/**
 * What a user's name stands for in a JSON object, which also has names such as "constructor" by itself.
 * @template Item
 * @param {Record<string, Item> | undefined} items
 * @param {string} name
 */
export const lookUp = (items, name) => (items && Object.hasOwn(items, name) ? items[name] : undefined);

/**
 * A row's value in a column. The fields are those of PLAIN_FIELDS, "last:METRIC", "best:METRIC" and "setting:NAME".
 * @param {Row} row
 * @param {string} field
 * @returns {Value}
 */
export function valueOf({ name: rowName, training, experiment, findings }, field) {
  const { kind, name } = readField(field);
  if (kind === "last" || kind === "best") return lookUp(experiment?.metrics, name)?.[kind];
  if (kind === "setting") return lookUp(experiment?.config, name);
  if (kind === "findings") return findings.map(({ title }) => title).join("; ");
  if (kind === "last_write") return lastWriteOf(training);
  if (kind === "status" || kind === "examples_per_second") return experiment?.[kind];
  return rowName;
}

/**
 * What a row is sorted by. For findings, it is higher for a graver one, and then for more of them.
 * @param {Row} row
 * @param {string} field
 */
function sortKey(row, field) {
  if (field !== "findings") return valueOf(row, field);
  const { findings } = row;
  return findings.length === 0
    ? 0
    : SEVERITIES.length - SEVERITIES.indexOf(findings[0].severity) - 1 / (findings.length + 1);
}

/**
 * In either direction, values come first, then NaN and Inf, then the rows that have none.
 * @param {Value} key
 */
function groupOf(key) {
  if (key == null) return 2;
  return typeof key === "string" && NOT_FINITE.has(key) ? 1 : 0;
}

/**
 * The order of two rows.
 * @param {Row} first
 * @param {Row} second
 * @param {string} field
 * @param {boolean} isDescending
 */
export function compareRows(first, second, field, isDescending) {
  const [a, b] = [sortKey(first, field), sortKey(second, field)];
  if (groupOf(a) || groupOf(b)) return groupOf(a) - groupOf(b);
  const order = typeof a === "number" && typeof b === "number" ? a - b : naturalOrder(String(a), String(b));
  return isDescending ? -order : order;
}

/**
 * @param {Value} value
 * @param {string} operator
 * @param {string} wanted
 */
function holds(value, operator, wanted) {
  if (typeof value !== "number") return operator === "=" && value != null && String(value).toLowerCase() === wanted;
  const limit = parseNumber(wanted) ?? NaN;
  if (value === limit) return operator.endsWith("=");
  return (operator[0] === "<" && value < limit) || (operator[0] === ">" && value > limit);
}

/**
 * Returns a function that says whether a row passes a filter. A word such as "val_loss<0.5" or "optimizer=adam" is a
 * condition on a column, and any other is looked for in the name, the status, the findings and the differing settings.
 * @param {string} filter
 * @param {Facts} facts
 * @returns {(row: Row) => boolean}
 */
export function rowFilter(filter, { metrics, differing, experiments }) {
  const settings = new Set(experiments.flatMap(({ config }) => Object.keys(config)));
  const fieldsByWord = new Map(
    [
      ...PLAIN_FIELDS.map((field) => [field, field]),
      ...[...settings].map((name) => [name, `setting:${name}`]),
      ...metrics.flatMap((name) => [
        [name, `last:${name}`],
        [`best:${name}`, `best:${name}`],
      ]),
    ].map(([word, field]) => [word.toLowerCase(), field]),
  );
  const searched = ["name", "status", "findings", ...differing.map((name) => `setting:${name}`)];

  /**
   * @param {string} word
   * @returns {(row: Row) => boolean}
   */
  function testFor(word) {
    const [, column, operator, wanted] = COMPARISON.exec(word) ?? [];
    const field = fieldsByWord.get(column);
    if (field) return (row) => holds(valueOf(row, field), operator, wanted);
    return (row) => searched.some((each) => `${valueOf(row, each) ?? ""}`.toLowerCase().includes(word));
  }
  const tight = filter.replace(/\s*([<>=]+)\s*/g, "$1");
  const alternatives = alternativesOf(tight).map((words) => words.map(testFor));
  return (row) => alternatives.some((tests) => tests.every((test) => test(row)));
}

/**
 * A cell of a CSV file. Text that a spreadsheet would run as a formula gets an apostrophe in front.
 * @param {Value} value
 */
function csvCell(value) {
  if (typeof value !== "string") return String(value ?? "");
  const text = /^\s*[=+@-]/.test(value) && !NOT_FINITE.has(value) ? `'${value}` : value;
  return /[",\r\n]/.test(text) ? `"${text.replaceAll('"', '""')}"` : text;
}

/**
 * Rows with every metric and every setting, under the headings that `tfinspect experiments --csv` gives them.
 * @param {Row[]} rows
 * @param {Facts} facts
 */
export function asCsv(rows, { metrics, differing }) {
  const settings = new Set([...differing, ...rows.flatMap((row) => Object.keys(row.experiment?.config ?? {}))]);
  const parts = /** @type {const} */ (["last", "best", "best_step", "unit", "non_finite_step"]);
  /** @typedef {[heading: string, read: (row: Row) => Value]} CsvColumn */
  /** @type {(heading: string, read: CsvColumn[1]) => CsvColumn} */
  const column = (heading, read) => [heading, read];
  /** @type {(row: Row, severity: string) => Value} */
  const findingCount = ({ check, findings }, severity) =>
    check === "done" ? findings.filter((finding) => finding.severity === severity).length : null;
  const columns = [
    column("name", (row) => row.name),
    column("status", (row) => row.experiment?.status),
    column("restarts", (row) => row.experiment?.restarts),
    column("examples_per_second", (row) => row.experiment?.examples_per_second),
    ...SEVERITIES.map((severity) => column(`findings.${severity}`, (row) => findingCount(row, severity))),
    ...metrics.flatMap((name) =>
      parts.map((part) => column(`metrics.${name}.${part}`, (row) => lookUp(row.experiment?.metrics, name)?.[part])),
    ),
    ...[...settings].map((name) => column(`config.${name}`, (row) => valueOf(row, `setting:${name}`))),
  ];
  const lines = [columns.map(([heading]) => heading), ...rows.map((row) => columns.map(([, read]) => read(row)))];
  return lines.map((cells) => `${cells.map(csvCell).join(",")}\n`).join("");
}
