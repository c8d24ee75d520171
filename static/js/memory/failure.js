// The tab "Out of memory": why a job ran out, from a log in the run or from one that the user gives.
/** @import { ListedFailure, LiveRun, OutOfMemory, RunFinding } from "#api" */
/** @import { GivenText } from "../core/given-texts.js" */
/** @import { Absence } from "../shell/empty.js" */
/** @import { CreatePane } from "../widgets/controls.js" */
import { ApiError, get, post, whenChanged } from "../core/api.js";
import { checkOf, createChecker } from "../core/checks.js";
import { el, keyedList, setChildren } from "../core/dom.js";
import { bytes, integer } from "../core/format.js";
import * as url from "../core/url.js";
import { hideDetails } from "../shell/details.js";
import { drawAbsence } from "../shell/empty.js";
import { picker } from "../widgets/controls.js";
import { drawFinding } from "../widgets/finding.js";
import { createPasteBox } from "../widgets/paste-box.js";
import { drawFailure } from "./failure-cards.js";

/**
 * @typedef {object} FailureState
 * @property {LiveRun | undefined} run
 * @property {Absence | null} absence What the page says in place of data that the run lacks. A paste hides it.
 */
/**
 * @typedef {object} FailureRequest
 * @property {string | undefined} run The run that the log is from, if that is known.
 * @property {string} [log] A log in that run.
 * @property {string} [id] Or else the id of a given text.
 * @property {number | null} failure
 */

const ABOUT_ORIGIN = "A dump names no tensor. Its run's tensors of the same sizes are then listed as candidates.";

/**
 * @param {ListedFailure} failure
 * @param {number} position
 */
function failureOption({ line, op, requested_bytes: size }, position) {
  const parts = [`Line ${integer(line)}`];
  if (size) parts.push(bytes(size));
  if (op) parts.push(op);
  return [String(position), parts.join(", ")];
}

/**
 * The failure in the given text, or else in the log, or null if there is neither.
 * @param {GivenText | null} given
 * @param {FailureRequest} request
 * @param {AbortSignal} signal
 * @returns {Promise<OutOfMemory | null>}
 */
async function fetchFailure(given, { run, log, failure }, signal) {
  if (!given) return log ? get("memory/oom", { run, log, failure }, signal) : null;
  return post(
    `memory/oom${url.query({ run, failure, name: given.file })}`,
    { text: given.text.toWellFormed() },
    signal,
  );
}

/** The box with which the user says that a given log is the open run's. Nothing in a log tells that. */
function createOriginChoice() {
  /** @type {string | undefined} */
  let name;
  const box = el("input", { type: "checkbox", onchange: () => url.set({ from: box.checked ? name : null }) });
  const text = el("span");
  const element = el("label", { title: ABOUT_ORIGIN }, box, text);
  return {
    element,
    /**
     * Returns the run's name if the box is ticked.
     * @param {LiveRun | undefined} run The run to offer, if any.
     */
    update(run) {
      name = run?.name;
      element.hidden = !run || run.checkpoints.length + run.graphs.length === 0;
      text.textContent = name === "." ? "This log is from the open run" : `This log is from the run “${name}”`;
      box.checked = url.get("from") === name;
      return box.checked ? name : undefined;
    },
  };
}

/**
 * The leak that led to the run's latest failure. A log can't know of it, and its remedies would only put the end off.
 * @param {AbortSignal} lifetime
 */
function createLeakNotice(lifetime) {
  const list = el("ol", { class: "findings" });
  const element = el("section", { class: "card", hidden: true }, el("h2", {}, "Stop this growth first"), list);
  const show = keyedList(
    list,
    ({ id }) => id,
    (finding) => finding,
    (/** @type {RunFinding} */ finding) => drawFinding(finding),
  );
  const keepChecked = createChecker(lifetime);
  return {
    element,
    /** @param {LiveRun | undefined} run The run whose latest log is shown, if any. */
    update(run) {
      keepChecked(run ? [run] : []);
      const findings = (run && checkOf(run)?.findings) ?? [];
      const hasLedThere = findings.some(({ id, measurements }) => id === "out-of-memory" && measurements.step_bytes);
      show(hasLedThere ? findings.filter(({ id }) => id === "memory-growth") : []);
      element.hidden = !hasLedThere;
    },
  };
}

/** @type {CreatePane<FailureState>} */
export function createFailure(root, lifetime) {
  /** @type {FailureState} Set by the first update, which comes before all else. */
  let state;
  /** @type {GivenText | null} */
  let given = null;
  /** @type {string | null} As JSON. */
  let drawnAbsence = null;

  const logPicker = picker("Log", (log) => url.set({ log, failure: null }));
  const failurePicker = picker("Failure", (failure) => url.set({ failure }));
  const origin = createOriginChoice();
  const choices = [logPicker.element, failurePicker.element, origin.element];
  const pasteBox = createPasteBox(lifetime, {
    title: "Ran out of memory? Paste the job's output, or drop its log here",
    label: "Log text",
    placeholder: "Allocator (GPU_0_bfc) ran out of memory trying to allocate …",
    parameter: "pasted_log",
    resets: { failure: null, from: null },
    ifTooLong: "“tfinspect memory FILE” reads a log of any length.",
    onType: refresh,
  });
  const toolbar = pasteBox.element.appendChild(el("div", { class: "toolbar" }, choices));
  const result = el("div", { role: "status" });
  const absenceBox = el("div");
  const leak = createLeakNotice(lifetime);
  failurePicker.element.hidden = true;
  root.append(el("div", { class: "report" }, pasteBox.element, leak.element, result, absenceBox));

  function fitToolbar() {
    toolbar.hidden = choices.every((choice) => choice.hidden);
  }

  /**
   * @param {FailureRequest} request
   * @param {AbortSignal} signal
   */
  async function loadFailure(request, signal) {
    let found = null;
    try {
      found = await fetchFailure(given, request, signal);
      setChildren(result, found && drawFailure(found));
    } catch (error) {
      if (!(error instanceof ApiError)) throw error;
      setChildren(result, el("p", { class: "verdict" }, error.message));
    }
    if (found) failurePicker.update(found.failures.map(failureOption), String(found.failure));
    failurePicker.element.hidden = !found || found.failures.length < 2;
    fitToolbar();
  }
  // It asks the server only if the request, the log's version or the text differs from the last one.
  const load = whenChanged(lifetime, loadFailure);

  /** @param {Absence | null} absence */
  function showAbsence(absence) {
    const json = JSON.stringify(absence);
    if (json !== drawnAbsence) setChildren(absenceBox, absence && drawAbsence(absence));
    drawnAbsence = json;
  }

  function refresh() {
    const { run, absence } = state;
    const logs = run?.logs ?? [];
    const log = logs.find(({ name }) => name === url.get("log")) ?? logs.at(-1);
    given = pasteBox.update();
    // The run's own log must not pass for a given one, even if that is lost.
    const hasPaste = url.get("pasted_log") !== null;
    const logOptions = logs.map(({ name }) => [name, name]);
    if (log) logPicker.update(logOptions, log.name);
    logPicker.element.hidden = !log || hasPaste;
    absenceBox.hidden = hasPaste;
    showAbsence(absence);
    leak.update(log && log === logs.at(-1) && !hasPaste ? run : undefined);
    const failure = url.getNumbers("failure", 1)?.[0] ?? null;
    const runOfText = origin.update(given ? run : undefined);
    fitToolbar();
    if (hasPaste) load({ run: runOfText, id: given?.id, failure }, given);
    else load({ run: run?.name, log: log?.name, failure }, log?.version);
  }

  hideDetails();
  return (current) => {
    state = current;
    refresh();
  };
}
