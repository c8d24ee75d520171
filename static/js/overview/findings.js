// The findings that head the Overview: the chosen run's, or else those of the newest runs.
import { apiUrl } from "../core/api.js";
import { el, keyedList, setChildren, withCode } from "../core/dom.js";
import { count } from "../core/format.js";
import { runLabel } from "../core/live.js";
import * as url from "../core/url.js";
import { createChecks } from "./checks.js";

const SEVERITIES = ["error", "warning", "info"];
const CHECKED_RUNS = 20;
const SHOWN_AT_FIRST = 8;

function drawFinding({ id, severity, title, message, advice, run, link, link_title, isAlone }) {
  const where = !isAlone && el("a", { class: "where", href: url.runLink("", run), title: "Show only this run, with what to try" }, runLabel(run));
  return el(
    "li",
    { "data-severity": severity, "data-id": id },
    el("div", { class: "lead" }, el("span", { class: "severity" }, severity), el("b", { title: id }, title), where, el("a", { class: "evidence", href: link }, `${link_title} →`)),
    el("p", {}, message),
    el("p", { class: "advice" }, withCode(advice)),
  );
}

function summary(runs, all, checks, findings) {
  const done = checks.filter(Boolean);
  const among = all > runs.length ? `the newest ${runs.length} of ${count(all, "run")}` : runs.length > 1 ? count(all, "run") : runLabel(runs[0].name);
  if (done.length < runs.length) return `Checking ${among}…`;
  const numbers = SEVERITIES.map((name) => [findings.filter(({ severity }) => severity === name).length, name === "info" ? "note" : name]);
  const found = numbers.filter(([number]) => number).map(([number, noun]) => count(number, noun)).join(", ");
  if (found) return `${found} in ${among}`;
  if (done.some(({ failed }) => failed)) return "";
  const kinds = new Set(done.flatMap(({ checked }) => checked));
  return `Nothing wrong found in ${among}.${kinds.has("profile") ? "" : " Speed and memory can't be judged without a profile."}`;
}

export function createFindings(lifetime) {
  const [list, status, notes] = [el("ol", { class: "findings" }), el("span", { class: "muted", role: "status" }), el("div")];
  const report = el("a", { class: "button push", download: "report.html", title: "One HTML file that opens offline, to send to someone" }, "Download report");
  const more = el("button", { class: "plain", onclick: () => url.adjust({ findings: url.get("findings") ? null : "all" }) });
  const element = el("section", { class: "overview-findings", "aria-label": "Findings" }, el("header", {}, el("h2", {}, "Findings"), status, report), list, notes, more);
  const show = keyedList(list, ({ run, id }) => `${id} ${run}`, (finding) => finding, drawFinding);
  let [chosen, listed] = [undefined, []];
  const checksOf = createChecks(lifetime, draw);

  function draw() {
    const runs = chosen ? [chosen] : listed.toSorted((a, b) => b.last_write - a.last_write).slice(0, CHECKED_RUNS);
    const checks = checksOf(runs);
    if ((element.hidden = !runs.length)) return;
    const findings = checks.flatMap((check) => check?.findings ?? []);
    findings.sort((a, b) => SEVERITIES.indexOf(a.severity) - SEVERITIES.indexOf(b.severity) || b.share - a.share || a.run.localeCompare(b.run));
    const showsAll = url.get("findings") !== null;
    show(findings.slice(0, showsAll ? Infinity : SHOWN_AT_FIRST).map((finding) => ({ ...finding, isAlone: runs.length === 1 })));
    list.classList.toggle("brief", runs.length > 1 && findings.length > 3 && !showsAll);
    status.textContent = summary(runs, chosen ? 1 : listed.length, checks, findings);
    element.ariaBusy = String(checks.includes(undefined));
    setChildren(notes, runs.flatMap((run, index) => checks[index]?.skipped.map((text) => el("p", { class: "muted" }, `${runLabel(run.name)}: ${text}`))));
    more.hidden = findings.length <= (runs.length > 1 ? 3 : SHOWN_AT_FIRST);
    more.textContent = showsAll ? "Show less" : findings.length > SHOWN_AT_FIRST ? `Show all ${findings.length}, with what to try` : "Show what to try";
    report.href = apiUrl("report", { run: chosen?.name });
  }

  return {
    element,
    update(run, runs) {
      [chosen, listed] = [run, runs];
      draw();
    },
  };
}
