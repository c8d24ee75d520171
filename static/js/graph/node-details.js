// The details panel for a node or a scope.
import { el, swatch } from "../core/dom.js";
import { count, integer } from "../core/format.js";
import { opColour } from "../core/theme.js";
import * as url from "../core/url.js";
import { facts, opLinks, section, showDetails } from "../shell/details.js";

const LISTED = 500;

function neighbours(title, items) {
  const item = ({ name, op, control }) =>
    el("li", {}, op === null ? name : el("a", { href: url.here({ node: name }) }, name), el("span", { class: "muted" }, ` ${op ?? "not in the graph"}${control ? ", control" : ""}`));
  const rest = items.length > LISTED && el("li", { class: "muted" }, `${integer(items.length - LISTED)} more; “tfinspect graph --node” lists all.`);
  return section(`${title} (${integer(items.length)})`, el("ul", { "aria-label": title }, items.slice(0, LISTED).map(item), rest));
}

export function showNode(run, name, node) {
  const clears = ["node"];
  if (node.missing) {
    const why = "This graph has no such node. TensorFlow adds, fuses and renames ops before it runs them, so not all that ran is in the graph.";
    return showDetails({ title: name, clears }, opLinks(run, name), el("p", { class: "muted" }, why));
  }
  if (node.children) return showDetails({ title: node.name, subtitle: `A scope of ${count(node.nodes, "node")}`, clears });
  const attributes = Object.entries(node.attributes).map(([key, text]) => [key, el("span", { class: "mono" }, text)]);
  showDetails(
    { title: node.name, subtitle: [swatch(opColour(node.name)), node.op], clears },
    opLinks(run, node.name),
    facts([["Device", node.device], ["Output", node.output_shapes.join(" ")]]),
    attributes.length > 0 && section("Attributes", facts(attributes)),
    neighbours("Inputs", node.input_details),
    neighbours("Recipients", node.recipient_details),
  );
}
