// A tensor's statistics, and a table of any part of its values. The Checkpoints and Numerics pages both show them.
/** @import { MeasuredTensor, TensorDetails, ValueGrid } from "#api" */
/** @import { GetParameters } from "#routes" */
/** @import { Children } from "../core/dom.js" */
import { ApiError, apiUrl, get, whenChanged } from "../core/api.js";
import { el, setChildren } from "../core/dom.js";
import { integer, shape, value } from "../core/format.js";
import * as url from "../core/url.js";
import { section } from "../shell/details.js";
import { followUrl } from "../widgets/controls.js";
import { figures, notice } from "../widgets/notices.js";
import { drawHeatmap, drawHistogram } from "./pictures.js";

/** @typedef {GetParameters<"checkpoint/values" | "numerics/values">} TensorNames What tells a route the tensor. */

const NOT_FINITE = /^(NaN|-?Inf)$/;

/**
 * The arrows scroll the values while those have the focus, and don't move through the view's table.
 * @param {KeyboardEvent} event
 */
function keepArrows(event) {
  if (event.key.startsWith("Arrow")) event.stopPropagation();
}

/** @param {ValueGrid} grid */
function drawTable({ rows, columns, values }) {
  const titles = columns?.map((index) => el("th", {}, index));
  const head = titles && el("thead", {}, el("tr", {}, el("th"), titles));
  const body = values.map((texts, position) => {
    const cells = texts.map((text) => el("td", { class: NOT_FINITE.test(text) && "bad" }, text));
    return el("tr", {}, rows && el("th", {}, rows[position]), cells);
  });
  return el("table", {}, head, el("tbody", {}, body));
}

/** @param {ValueGrid} grid */
function drawGrid(grid) {
  const corner = `This is [${grid.shown}], a corner of ${shape(grid.selected_shape)}. Type an index for another part.`;
  return [
    grid.heatmap && drawHeatmap(grid.heatmap),
    el("div", { class: "values", tabindex: 0, onkeydown: keepArrows }, drawTable(grid)),
    !grid.complete && el("p", { class: "muted" }, corner),
  ];
}

/**
 * Chips for what is wrong with the values of a tensor, or of a group of them.
 * @param {Partial<MeasuredTensor> & { elements: number }} tensor
 */
export function flags({ nan, inf, zeros, elements, error }) {
  const chips = [];
  if (nan) chips.push(el("span", { class: "chip bad" }, `${integer(nan)} NaN`));
  if (inf) chips.push(el("span", { class: "chip bad" }, `${integer(inf)} ±Inf`));
  if (elements > 1 && zeros === elements) chips.push(el("span", { class: "chip warning" }, "all zero"));
  if (error) chips.push(el("span", { class: "chip", title: error }, "no values"));
  return chips;
}

/**
 * A tensor's chips, and if it has several values, their range, mean and histogram.
 * @param {TensorDetails} tensor
 * @returns {Children}
 */
export function statistics(tensor) {
  const { min, max, mean, std, histogram } = tensor;
  const chips = el("div", { class: "row" }, flags(tensor));
  if (tensor.elements <= 1 || min === null || max === null) return [chips];
  const numbers = Object.entries({ min, max, mean, std }).map(([name, number]) => [value(number), name]);
  return [
    chips,
    el("div", { class: "figures", style: "padding-inline:0;border:0" }, figures(numbers)),
    min < max && histogram && drawHistogram({ histogram, min, max }),
  ];
}

/** The box for a NumPy-style index, which it puts in the URL, and a link to download those values. */
function createIndexForm() {
  const input = el("input", {
    type: "text",
    class: "mono",
    placeholder: "0, :10",
    "aria-label": "Index",
    style: "flex:1",
    spellcheck: "false",
  });
  const download = el("a", { class: "button", title: "Download these values", download: true }, ".npy");
  const form = el("form", { class: "row" }, input, el("button", {}, "Show"), download);
  form.addEventListener("submit", (event) => {
    event.preventDefault();
    url.set({ index: input.value.trim() || null });
  });
  return { form, input, download };
}

/**
 * The "Values" section of the details panel. It shows the part of a tensor that the URL's `index` selects.
 * @param {AbortSignal} lifetime
 * @param {"checkpoint" | "numerics"} route The values come from its `values` and `npy`.
 */
export function createValues(lifetime, route) {
  const { form, input, download } = createIndexForm();
  const grid = el("div");
  const showIndex = followUrl(input, "index");
  const isTyping = () => document.activeElement === input;

  /**
   * @param {TensorNames | null | undefined} wanted
   * @param {AbortSignal} signal
   */
  async function loadGrid(wanted, signal) {
    if (!wanted) {
      setChildren(grid);
      return;
    }
    showIndex();
    try {
      setChildren(grid, drawGrid(await get(`${route}/values`, wanted, signal)));
    } catch (error) {
      if (!(error instanceof ApiError)) throw error;
      setChildren(grid, notice({ severity: "warning", message: error.message }));
    }
  }
  const load = whenChanged(lifetime, loadGrid);

  return {
    /**
     * Calls `show` with the section to put in the panel, and keeps the focus of someone who is typing.
     * @param {{ shape: readonly number[] } | null | undefined} tensor
     * @param {(section: Children) => void} show
     */
    place(tensor, show) {
      const wasTyping = isTyping();
      const hasAxes = Boolean(tensor?.shape.length);
      show(section("Values", hasAxes && form, grid));
      if (wasTyping) input.focus();
    },
    /**
     * Loads the values of this tensor, or clears them.
     * @param {TensorNames | null | undefined} names
     * @param {unknown} version Differs whenever the tensor's file does.
     */
    update(names, version) {
      const wanted = names && { ...names, index: url.get("index") };
      if (wanted) download.href = apiUrl(`${route}/npy`, wanted);
      load(wanted, version);
    },
  };
}
