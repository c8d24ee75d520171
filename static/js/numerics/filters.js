// The controls that choose which tensors the table lists: the step, and the filters. All of them live in the URL.
/** @import { TensorsOfStep } from "#api" */
import { el, setChildren } from "../core/dom.js";
import { parseNumber } from "../core/format.js";
import * as url from "../core/url.js";
import { followUrl, picker, searchBox } from "../widgets/controls.js";
import { notice } from "../widgets/notices.js";

const SHOW_OPTIONS = [
  ["", "All"],
  ["bad", "Inf or NaN"],
  ["path", "The path"],
];

/** @param {string} parameter */
export const numberInUrl = (parameter) => url.getNumbers(parameter, 1)?.[0] ?? null;

/** The URL's filters, as the routes take them. */
export const chosenFilters = () => ({
  name: url.get("filter"),
  type: url.get("type"),
  bad: url.get("show") === "bad" ? true : null,
  on_path: url.get("show") === "path" ? true : null,
  above: parseNumber(url.get("above")),
  below: parseNumber(url.get("below")),
});

/**
 * A box for a number that is a parameter of the URL.
 * @param {{ sign: string, parameter: string, title: string, placeholder: string }} options
 */
function boundBox({ sign, parameter, title, placeholder }) {
  const input = el("input", { type: "text", inputmode: "decimal", placeholder, "aria-label": title, title });
  input.classList.add("bound");
  input.addEventListener("change", () => url.set({ [parameter]: input.value.trim() || null }));
  const showText = followUrl(input, parameter);
  return {
    element: el("label", {}, sign, input),
    /** Returns what is wrong with the URL's text, if anything. */
    update() {
      showText();
      const text = url.get(parameter);
      const isWrong = text !== null && parseNumber(text) === null;
      input.ariaInvalid = String(isWrong);
      return isWrong && `“${text}” is not a number, so it filters nothing out. Write one like 0.5, 1,000 or 1e-4.`;
    },
  };
}

export function createFilters() {
  const name = searchBox("Filter by name", "filter");
  const type = picker("Type", (chosen) => url.set({ type: chosen || null }));
  const show = picker("Show", (chosen) => url.set({ show: chosen || null }));
  const above = boundBox({ sign: ">", parameter: "above", title: "Has a value above", placeholder: "1e4" });
  const below = boundBox({ sign: "<", parameter: "below", title: "Has a value below", placeholder: "0" });
  const warnings = el("div", { role: "alert" });
  return {
    warnings,
    elements: [name.element, type.element, show.element, above.element, below.element],
    update() {
      name.update();
      const faults = [above.update(), below.update()];
      setChildren(
        warnings,
        faults.map((message) => message && notice({ severity: "warning", message })),
      );
      show.update(SHOW_OPTIONS, url.get("show") ?? "");
    },
    /**
     * @param {string[]} types The op types that the recording has.
     * @param {string} chosen
     */
    offerTypes(types, chosen) {
      type.update([["", "Any"], ...types.map((opType) => [opType, opType])], chosen);
    },
  };
}

/** A list of the recorded steps between two arrows. The API and the URL call a step's place in that list its `turn`. */
export function createStepPicker() {
  let current = 0;
  /** @param {string | number} turn */
  const goTo = (turn) => url.set({ turn, row: null, node: null, index: null });
  /** @type {(text: string, title: string, by: number) => HTMLButtonElement} */
  const arrow = (text, title, by) =>
    el("button", { title, "aria-label": title, onclick: () => goTo(current + by) }, text);

  const list = picker("", goTo, "Step");
  const earlier = arrow("‹", "The previous step", -1);
  const later = arrow("›", "The next step", 1);
  const element = el("div", { class: "row" }, earlier, list.element, later);
  return {
    element,
    /** @param {TensorsOfStep} answer */
    update({ turn, turns: steps }) {
      current = turn;
      element.hidden = steps.length < 2;
      const options = steps.map((step) => [String(step.turn), step.is_bad ? `${step.name} ⚠` : step.name]);
      list.update(options, String(current));
      earlier.disabled = current <= 0;
      later.disabled = current >= (steps.at(-1)?.turn ?? 0);
    },
  };
}
