// One finding in full, for a list of the class `findings`. Its styles are in templates/findings.css.
/** @import { RunFinding } from "#api" */
/** @import { Child } from "../core/dom.js" */
import { el, withCode } from "../core/dom.js";
import { sourceBox } from "./source.js";

/**
 * @param {RunFinding} finding With an empty `link`, none leads to its evidence.
 * @param {Child} [where] What names its training or run.
 */
export function drawFinding(finding, where) {
  const { id, severity, title, message, advice, gain, run, link, link_title, file, line, source } = finding;
  const lead = el(
    "div",
    { class: "lead" },
    el("span", { class: "severity" }, severity),
    el("b", { title: id }, title),
    where,
    link !== "" && el("a", { class: "evidence", href: link }, `${link_title} →`),
  );
  const code = file !== null && line !== null && sourceBox(file, line, source, run);
  const body = [
    el("p", { title: message }, message),
    code,
    el("p", { class: "advice", title: advice }, withCode(advice)),
  ];
  return el("li", { "data-severity": severity, "data-id": id }, lead, body, gain && el("p", { class: "gain" }, gain));
}
