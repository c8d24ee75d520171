// Draws the restore doctor's answer: its verdict, a card for each cause, and the code that restores what fits.
/** @import { CheckpointMatch, FailedMatch, MatchedVariable, RestoreCause } from "#api" */
/** @import { Child, Children } from "../core/dom.js" */
/** @import { TabState } from "./view.js" */
import { el, tableRow } from "../core/dom.js";
import { count, shape } from "../core/format.js";
import { linkHere } from "../widgets/controls.js";
import { chosenFolds, setFold } from "./folds.js";

/** @typedef {(key: string) => Child} DrawKey */

const LISTED_ROWS = 200;
/** A cause with up to this many variables lists them at once. */
const FEW_VARIABLES = 4;
const FAILURES = { missing: "missing", shape: "wrong shape", dtype: "wrong type" };

/**
 * A link that opens a stored tensor in the details panel.
 * @param {string} key
 * @param {string} [text]
 */
export const keyLink = (key, text = key) => linkHere({ node: key, index: null }, {}, text);

/** @param {...Child} content */
const card = (...content) => el("section", { class: "card" }, content);

/**
 * A table that folds away under its title.
 * @param {string} id What the URL calls it.
 * @param {string} title
 * @param {Children[]} rows
 * @param {boolean} [isOpenAtFirst]
 */
function foldedTable(id, title, rows, isOpenAtFirst = false) {
  const table = el("table", { class: "plain-table" }, rows.slice(0, LISTED_ROWS).map(tableRow));
  const rest = `And ${rows.length - LISTED_ROWS} more. Use the filter, or “tfinspect ckpt match --json”.`;
  const note = rows.length > LISTED_ROWS && el("p", { class: "muted" }, rest);
  const open = chosenFolds().get(id) ?? isOpenAtFirst;
  /** @param {MouseEvent} event */
  function onclick(event) {
    event.preventDefault();
    setFold(id, !open);
  }
  return el("details", { open }, el("summary", { onclick }, title), table, note);
}

/**
 * What goes wrong for a variable in a plain restore, or null if it gets its own values.
 * @param {MatchedVariable} variable
 */
function faultOf({ status, causes, candidates }) {
  if (status !== "ok") return FAILURES[status];
  if (candidates.length > 0) return "may be mixed up";
  // Keras converts another type. Any other cause means that the restore reads another variable's tensor.
  return Object.keys(causes).some((cause) => cause !== "dtype") ? "mixed up" : null;
}

/**
 * The tensor that belongs to a variable, or else those that could.
 * @param {MatchedVariable} variable
 * @param {DrawKey} drawKey
 */
function drawSource({ key, candidates, shape: wanted, stored_shape: stored }, drawKey) {
  if (key) return ["← ", drawKey(key), shape(stored) !== shape(wanted) && ` ${shape(stored)}`];
  return candidates.map((candidate, index) => [index === 0 ? "← " : " or ", drawKey(candidate)]);
}

/**
 * @param {MatchedVariable} variable
 * @param {DrawKey} drawKey
 */
function variableRow(variable, drawKey) {
  const fault = faultOf(variable);
  const chip = el("span", { class: fault ? "chip warning" : "chip" }, fault ?? "ok");
  return [variable.name, shape(variable.shape), chip, drawSource(variable, drawKey)];
}

/**
 * @param {RestoreCause} cause
 * @param {Map<string, MatchedVariable>} shown By name, the variables that the filter lets through.
 * @param {DrawKey} drawKey
 */
function drawCause({ title, message, variables: names }, shown, drawKey) {
  const rows = names.flatMap((name) => shown.get(name) ?? []).map((variable) => variableRow(variable, drawKey));
  const table = foldedTable(title, count(names.length, "variable"), rows, names.length <= FEW_VARIABLES);
  return card(el("h2", {}, title), el("p", {}, message), table);
}

/** @param {string} code */
function drawCode(code) {
  const text = el("pre", {}, code);
  // A page that is not served from localhost or over HTTPS has no clipboard.
  const copy = () =>
    navigator.clipboard ? navigator.clipboard.writeText(code) : getSelection()?.selectAllChildren(text);
  const button = el("button", { class: "push", onclick: copy }, "Copy");
  return card(el("div", { class: "row" }, el("h2", {}, "This restores all that fits"), button), text);
}

/**
 * The variables that need nothing done, and the keys that none wants.
 * @param {CheckpointMatch | FailedMatch} match
 * @param {TabState["matches"]} matches
 * @param {DrawKey} drawKey
 */
function drawRest({ variables, unused }, matches, drawKey) {
  const fine = variables.filter((variable) => !faultOf(variable));
  const unusedRows = unused.filter((key) => matches({ key })).map((key) => [drawKey(key)]);
  return card(
    foldedTable(
      "fine",
      `${count(fine.length, "variable")} that restore`,
      fine.filter(matches).map((variable) => variableRow(variable, drawKey)),
    ),
    foldedTable("unused", `${count(unused.length, "key")} that the model does not use`, unusedRows),
  );
}

/**
 * @param {CheckpointMatch | FailedMatch} match
 * @param {TabState["matches"]} matches
 * @param {Child} remark What follows the verdict.
 * @param {DrawKey} [drawKey]
 * @returns {Children}
 */
export function drawMatch(match, matches, remark, drawKey = keyLink) {
  const shown = new Map(match.variables.filter(matches).map((variable) => [variable.name, variable]));
  return [
    el("h1", { class: match.restores_correctly ? "verdict good" : "verdict bad" }, match.verdict),
    remark,
    match.causes.map((cause) => drawCause(cause, shown, drawKey)),
    match.code !== "" && drawCode(match.code),
    drawRest(match, matches, drawKey),
  ];
}
