// The Overview's findings: those of what is selected, or else those of every listed training.
/** @import { LiveRun, RunFinding } from "#api" */
/** @import { Training } from "../core/live.js" */
import { apiUrl } from "../core/api.js";
import { checkOf, countBySeverity, createChecker, findingsOf, SEVERITIES } from "../core/checks.js";
import { el, keyedList, shellElement } from "../core/dom.js";
import { count, integer } from "../core/format.js";
import { lastWriteOf, live, runLabel, trainingOf } from "../core/live.js";
import * as url from "../core/url.js";
import { evidenceLink, isOnRunPage } from "../run/evidence.js";
import { chooseRun } from "../shell/run-list.js";
import { drawFinding } from "../widgets/finding.js";

const SHOWN_AT_FIRST = 8;
/** When several trainings have more findings than this, each is brief at first: its cause beside its advice. */
const SHOWN_IN_FULL = 3;
/** A brief finding's line and what it needs besides, in pixels, as in style.css. */
const BRIEF_LINE = 17;
const BRIEF_PADDING = 7;
/** With fewer lines a brief finding would say nothing. A narrow list needs more for the same words. */
const FEWEST_LINES = 2;
const FEWEST_NARROW_LINES = 4;
const NARROW_PIXELS = 900;
/** A sentence about more runs than this only counts the rest. */
const NAMED_RUNS = 3;

/** @param {string} name */
function drawWhere(name) {
  const link = { href: url.runLink(url.OVERVIEW, name), title: `Show only ${name}, with its findings in full` };
  return el("a", { class: "where", ...link, onclick: (event) => chooseRun(event, name) }, runLabel(name));
}

/**
 * Orders findings by severity, then by their share, then by run.
 * @param {RunFinding} a
 * @param {RunFinding} b
 */
function byUrgency(a, b) {
  const bySeverity = SEVERITIES.indexOf(a.severity) - SEVERITIES.indexOf(b.severity);
  return bySeverity || b.share - a.share || a.run.localeCompare(b.run);
}

/**
 * One training's name, or such as "3 of 5 trainings".
 * @param {Training[]} trainings
 */
function nameAll(trainings) {
  if (trainings.length === 1) return runLabel(trainings[0].name);
  const all = count(live.trainings.size, "training");
  return trainings.length < live.trainings.size ? `${integer(trainings.length)} of ${all}` : all;
}

/** @param {Training} training */
const isChecked = ({ runs }) => runs.every(checkOf);

/**
 * The line beside the heading. It says "Nothing wrong found" only when every run has been checked.
 * @param {Training[]} trainings
 * @param {RunFinding[]} findings
 */
function summary(trainings, findings) {
  const checked = trainings.filter(isChecked).length;
  const found = countBySeverity(findings);
  if (checked < trainings.length) {
    const checking = `Checking ${nameAll(trainings)}…`;
    if (trainings.length === 1) return checking;
    const done = `${integer(checked)} done`;
    return found ? `${checking} ${done}, with ${found}.` : `${checking} ${done}.`;
  }
  if (found) return `${found} in ${nameAll(trainings)}`;
  const failed = trainings.filter(({ runs }) => runs.some((run) => checkOf(run)?.revision === null)).length;
  if (failed) return `${count(failed, "training")} could not be checked.`;

  const allClear = `Nothing wrong found in ${nameAll(trainings)}.`;
  const hasProfile = (/** @type {LiveRun} */ run) => checkOf(run)?.checked.includes("profile");
  const unprofiled = trainings.filter(({ runs }) => !runs.some(hasProfile)).length;
  if (unprofiled === 0) return allClear;
  if (unprofiled === trainings.length) return `${allClear} Speed and memory can't be judged without a profile.`;
  return `${allClear} Speed and memory were not judged in ${count(unprofiled, "training")} without a profile.`;
}

/**
 * Among several trainings a finding names its own, and within one of several runs its run.
 * @param {RunFinding} finding
 * @param {Training[]} trainings
 */
function placeOf({ run }, trainings) {
  if (trainings.length > 1) return trainingOf(run)?.name ?? run;
  return run === trainings[0].name ? null : run;
}

/**
 * Each kind of finding once for each training. A training on its own has those of all its runs.
 * @param {Training[]} trainings
 */
function findingsIn(trainings) {
  if (trainings.length > 1) return trainings.flatMap(({ runs }) => findingsOf(runs));
  return trainings[0].runs.flatMap((run) => checkOf(run)?.findings ?? []);
}

/**
 * The findings that are shown at first, in their order. Every training's gravest has a place before any second one.
 * @param {RunFinding[]} findings The most urgent first.
 */
function firstToShow(findings) {
  const pressing = findings.filter(({ severity }) => severity !== "info");
  const gravest = [...Map.groupBy(pressing, ({ run }) => trainingOf(run)).values()].map(([first]) => first);
  const chosen = [...new Set([...gravest, ...findings])].slice(0, SHOWN_AT_FIRST);
  return chosen.sort(byUrgency);
}

/**
 * What was not looked at, each sentence once, with the runs that it applies to.
 * @param {LiveRun[]} runs
 */
function notChecked(runs) {
  const skips = runs.flatMap((run) => (checkOf(run)?.skipped ?? []).map((text) => ({ text, run })));
  return [...Map.groupBy(skips, ({ text }) => text)].map(([text, alike]) => {
    const names = alike.slice(0, NAMED_RUNS).map(({ run }) => runLabel(run.name));
    const more = alike.length > NAMED_RUNS ? ` and ${integer(alike.length - NAMED_RUNS)} more` : "";
    return `${names.join(", ")}${more}: ${text}`;
  });
}

/** @param {string} text */
const drawNote = (text) => el("p", { class: "muted" }, text);

/**
 * The text of the button that shows the findings in full, or in short again.
 * @param {number} findings
 * @param {boolean} showsAll
 */
function moreOrLess(findings, showsAll) {
  if (showsAll) return "Show less";
  return findings > SHOWN_AT_FIRST ? `Show all ${findings} in full` : "Show in full";
}

/**
 * How many lines each brief finding may have, so that all of them are in sight without scrolling.
 * @param {HTMLElement} list
 */
function linesThatFit(list) {
  const view = shellElement("view");
  const room = innerHeight - list.getBoundingClientRect().top - view.scrollTop;
  const lines = Math.floor((room / list.children.length - BRIEF_PADDING) / BRIEF_LINE);
  return Math.max(lines, list.clientWidth < NARROW_PIXELS ? FEWEST_NARROW_LINES : FEWEST_LINES);
}

/** @param {AbortSignal} lifetime */
export function createFindings(lifetime) {
  const status = el("span", { class: "muted", role: "status" });
  const reportTitle = "One HTML file that opens offline, to send to someone";
  const report = el("a", { class: "button push", download: "report.html", title: reportTitle }, "Download report");
  const list = el("ol", { class: "findings" });
  const toggleAll = () => url.adjust({ findings: url.get("findings") ? null : "all" });
  const more = el("button", { class: "plain", onclick: toggleAll });
  const header = el("header", {}, el("h2", {}, "Findings"), status, more, report);
  const notes = el("div", { class: "not-checked" });
  const element = el("section", { class: "overview-findings", "aria-label": "Findings" }, header, list, notes);

  const showFindings = keyedList(
    list,
    (/** @type {RunFinding & { where: string | null }} */ { run, id }) => `${id} ${run}`,
    (finding) => finding,
    (finding) => drawFinding(finding, finding.where !== null && drawWhere(finding.where)),
  );
  const showNotes = keyedList(
    notes,
    (text) => text,
    (text) => text,
    drawNote,
  );
  const keepChecked = createChecker(lifetime);

  /** @param {Training[]} trainings */
  function draw(trainings) {
    const findings = findingsIn(trainings).sort(byUrgency);
    const areSeveral = trainings.length > 1;
    const showsAll = url.get("findings") !== null;
    const isCrowded = areSeveral && findings.length > SHOWN_IN_FULL;
    const shown = showsAll ? findings : firstToShow(findings);
    const linkOf = (/** @type {RunFinding} */ finding) => (isOnRunPage(finding) ? evidenceLink(finding) : finding.link);
    showFindings(shown.map((finding) => ({ ...finding, link: linkOf(finding), where: placeOf(finding, trainings) })));
    list.classList.toggle("brief", isCrowded && !showsAll);
    if (isCrowded) list.style.setProperty("--lines", String(linesThatFit(list)));
    more.hidden = !isCrowded && findings.length <= SHOWN_AT_FIRST;
    more.textContent = moreOrLess(findings.length, showsAll);
    status.textContent = summary(trainings, findings);
    element.ariaBusy = String(!trainings.every(isChecked));
    showNotes(notChecked(trainings.flatMap(({ runs }) => runs)));
  }

  /**
   * @param {Training | undefined} selected A training, or one run as if it were one.
   * @param {Training[]} listed
   */
  function update(selected, listed) {
    const newestFirst = listed.toSorted((a, b) => lastWriteOf(b) - lastWriteOf(a));
    keepChecked([...new Set([...(selected?.runs ?? []), ...newestFirst.flatMap(({ runs }) => runs)])]);
    const trainings = selected ? [selected] : newestFirst;
    element.hidden = trainings.length === 0;
    if (trainings.length > 0) draw(trainings);
    const runs = selected ? { run: selected.runs.map((run) => run.name) } : { matching: url.get("runs") };
    report.href = apiUrl("report", runs);
  }

  return { element, update };
}
