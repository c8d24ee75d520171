// The details panel for one tensor: its statistics, and a table of its values.
import { ApiError, apiUrl, get, whenChanged } from "../core/api.js";
import { el, setChildren } from "../core/dom.js";
import { bytes, count, integer, shape, value } from "../core/format.js";
import { relativeWith } from "../core/live.js";
import * as url from "../core/url.js";
import { facts, hideDetails, section, showDetails } from "../shell/details.js";
import { figures, notice } from "../widgets/notices.js";
import { drawHeatmap, drawHistogram } from "./pictures.js";

function drawGrid({ rows, columns, values, complete, shown, selected_shape: selected, heatmap }) {
  const cell = (text) => el("td", { class: /^(NaN|-?Inf)$/.test(text) && "bad" }, text);
  const head = columns && el("thead", {}, el("tr", {}, el("th"), columns.map((index) => el("th", {}, index))));
  const body = values.map((row, position) => el("tr", {}, rows && el("th", {}, rows[position]), row.map(cell)));
  return [
    heatmap && drawHeatmap(heatmap),
    el("div", { class: "values", tabindex: 0 }, el("table", {}, head, el("tbody", {}, body))),
    !complete && el("p", { class: "muted" }, `This is [${shown}], a corner of ${shape(selected)}. Type an index for another part.`),
  ];
}

export const flags = (tensor) => [
  tensor.nan > 0 && el("span", { class: "chip bad" }, `${integer(tensor.nan)} NaN`),
  tensor.inf > 0 && el("span", { class: "chip bad" }, `${integer(tensor.inf)} Inf`),
  tensor.elements > 1 && tensor.zeros === tensor.elements && el("span", { class: "chip warning" }, "all zero"),
  tensor.error && el("span", { class: "chip", title: tensor.error }, "no values"),
];

function statistics(tensor) {
  const numbers = tensor.elements > 1 && tensor.min !== null && ["min", "max", "mean", "std"].map((name) => [value(tensor[name]), name]);
  return [el("div", { class: "row" }, flags(tensor)), numbers && [el("div", { class: "figures", style: "padding-inline:0;border:0" }, figures(numbers)), tensor.min < tensor.max && drawHistogram(tensor)]];
}

/** Returns a function that shows the tensor with these {run, checkpoint, key}, or nothing. */
export function createTensorDetails(lifetime) {
  const input = el("input", { type: "text", class: "mono", placeholder: "0, :10", "aria-label": "Index", style: "flex:1", spellcheck: "false" });
  const onsubmit = (event) => {
    event.preventDefault();
    url.set({ index: input.value.trim() || null });
  };
  const [download, graphLink] = [el("a", { class: "button", title: "Download these values" }, ".npy"), el("a", { class: "button" }, "Graph")];
  const [form, grid] = [el("form", { class: "row", onsubmit }, input, el("button", {}, "Show"), download), el("div")];
  let graphRun;

  const loadTensor = whenChanged(lifetime, async (names, signal) => {
    if (!names) return hideDetails();
    const tensor = await get("checkpoint/tensor", names, signal);
    const typing = document.activeElement === input;
    showDetails(
      { title: tensor.name, subtitle: `${tensor.dtype} ${shape(tensor.shape)}, ${count(tensor.elements, "value")}, ${bytes(tensor.size_bytes)}`, clears: ["node", "index"], wide: true },
      graphRun && el("div", { class: "row", style: "margin-top:6px" }, Object.assign(graphLink, { href: url.runLink("graph", graphRun.name, { node: tensor.name }) })),
      tensor.key !== tensor.name && facts([["Key", el("span", { class: "mono" }, tensor.key)]]),
      tensor.error ? notice({ severity: "warning", message: tensor.error }) : [statistics(tensor), section("Values", tensor.shape.length > 0 && form, grid)],
    );
    if (typing) input.focus();
  });

  const loadValues = whenChanged(lifetime, async (wanted, signal) => {
    if (!wanted) return;
    if (document.activeElement !== input) input.value = wanted.index ?? "";
    try {
      setChildren(grid, drawGrid(await get("checkpoint/values", wanted, signal)));
    } catch (error) {
      if (!(error instanceof ApiError)) throw error;
      setChildren(grid, notice({ severity: "warning", message: error.message }));
    }
  });

  return (names, version, run) => {
    graphRun = relativeWith(run, "graphs");
    if (names) Object.assign(download, { href: apiUrl("checkpoint/npy", { ...names, index: url.get("index") }), download: "" });
    loadTensor(names, version);
    loadValues(names && { ...names, index: url.get("index") }, version);
  };
}
