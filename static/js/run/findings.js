// The run's findings, a line each, and the gravest with its advice. One whose evidence is on this page opens to show
// its advice too, and selects its line. The others lead to their pages.
/** @import { LiveRun, RunFinding } from "#api" */
import { checkOf, createChecker } from "../core/checks.js";
import { el, keyedList, withCode } from "../core/dom.js";
import { shortPlace } from "../core/line.js";
import * as url from "../core/url.js";
import { evidenceLink, isOnRunPage } from "./evidence.js";

/**
 * The link to a finding's evidence.
 * @param {RunFinding} finding
 */
function linkOf(finding) {
  const { file, line, link, link_title: linkTitle, run } = finding;
  if (!isOnRunPage(finding)) {
    return link ? { href: link, text: linkTitle } : { href: url.runLink(url.OVERVIEW, run), text: "Overview" };
  }
  return { href: evidenceLink(finding), text: file !== null && line !== null ? shortPlace({ file, line }) : "Show" };
}

/** @param {RunFinding & { isOpen: boolean, isGravest: boolean, href: string, text: string }} finding */
function drawFinding({ id, severity, title, message, advice, gain, isOpen, isGravest, href, text }) {
  const close = () => url.set({ finding: null });
  const lead = el(
    "div",
    { class: "lead" },
    el("span", { class: "severity" }, severity),
    el("b", { title: id }, title),
    !isOpen && el("span", { class: "where", title: message }, message),
    isOpen
      ? el("button", { class: "plain evidence", onclick: close }, "Show less")
      : el("a", { class: "evidence", href }, `${text} →`),
  );
  const body = [
    isOpen && el("p", {}, message),
    (isOpen || isGravest) && el("p", { class: "advice" }, withCode(advice)),
    isOpen && gain && el("p", { class: "gain" }, gain),
  ];
  return el("li", { "data-severity": severity, "data-id": id }, lead, body);
}

/** @param {AbortSignal} lifetime */
export function createFindings(lifetime) {
  const element = el("ol", { class: "findings", "aria-label": "Findings" });
  const show = keyedList(
    element,
    ({ id }) => id,
    (finding) => finding,
    drawFinding,
  );
  const keepChecked = createChecker(lifetime);

  /**
   * @param {LiveRun} run
   * @param {boolean} isJudged Whether the chosen journal is the one that findings are about.
   */
  function update(run, isJudged) {
    keepChecked([run]);
    const findings = isJudged ? (checkOf(run)?.findings ?? []) : [];
    const listed = findings.filter((finding) => isOnRunPage(finding) || finding.severity !== "info");
    const states = listed.map((finding, position) => ({
      ...finding,
      ...linkOf(finding),
      isOpen: finding.id === url.get("finding"),
      isGravest: position === 0 && finding.severity !== "info",
    }));
    show(states);
  }

  return { element, update };
}
