// Toolbar controls. Each shows a value from the URL, and its `update` leaves it alone unless that changed.
/** @import { Attributes, Child } from "../core/dom.js" */
/** @import { Changes } from "../core/url.js" */
import { el, keyedList, setChildren } from "../core/dom.js";
import * as url from "../core/url.js";

/** @typedef {readonly string[]} Option A choice in a picker: `[value, text]`. */
/** @typedef {{ name: string, title: string, href: string, current: boolean }} Segment One of several links. */
/**
 * Fills `root` with a pane, and returns the function that updates it.
 * @template State
 * @typedef {(root: HTMLElement, lifetime: AbortSignal) => (state: State) => void} CreatePane
 */

/**
 * A drop-down list with a label.
 * @param {string} title
 * @param {(value: string) => void} onPick
 * @param {string} [name] What a screen reader says, where the title alone would not do.
 */
export function picker(title, onPick, name = title) {
  const select = el("select", { "aria-label": name });
  select.addEventListener("change", () => onPick(select.value));
  let shownOptions = "";
  return {
    element: el("label", {}, title, select),
    /**
     * @param {readonly Option[]} options
     * @param {string} chosen A value that no option has gets one of its own.
     */
    update(options, chosen) {
      const all = options.some(([value]) => value === chosen) ? options : [...options, [chosen, chosen]];
      const json = JSON.stringify(all);
      if (json !== shownOptions) {
        shownOptions = json;
        const elements = all.map(([value, text]) => el("option", { value }, text));
        setChildren(select, elements);
      }
      select.value = chosen;
    },
  };
}

/**
 * A box whose text is a parameter of the URL.
 * @param {string} placeholder
 * @param {string} parameter
 */
export function searchBox(placeholder, parameter) {
  const element = el("input", { type: "search", placeholder, "aria-label": placeholder });
  element.addEventListener("input", () => url.adjust({ [parameter]: element.value || null }));
  return {
    element,
    /** Returns the text in lower case, without the spaces around it. */
    update() {
      const text = url.get(parameter) ?? "";
      if (element.value !== text) element.value = text;
      return text.trim().toLowerCase();
    },
  };
}

/**
 * Returns a function that puts a parameter of the URL into a box which is applied by Enter. It does so only when the
 * parameter has changed, as by Back, so that a live update doesn't wipe what is being typed.
 * @param {HTMLInputElement} input
 * @param {string} parameter
 */
export function followUrl(input, parameter) {
  /** @type {string | null} */
  let shown = null;
  return () => {
    const text = url.get(parameter) ?? "";
    if (text !== shown || document.activeElement !== input) input.value = text;
    shown = text;
  };
}

/**
 * A link to this view with some changes, for content that is not drawn again at each change of the URL.
 * It keeps whatever else the URL has when it is followed.
 * @param {Changes} changes
 * @param {Attributes} attributes
 * @param {...Child} children
 */
export function linkHere(changes, attributes, ...children) {
  const link = el("a", { ...attributes, href: url.here(changes) }, children);
  for (const type of ["pointerdown", "click"]) {
    link.addEventListener(type, () => link.setAttribute("href", url.here(changes)));
  }
  return link;
}

/**
 * A box that is ticked while the URL has a parameter.
 * @param {string} title
 * @param {string} parameter
 * @param {string} [explanation]
 */
export function toggle(title, parameter, explanation) {
  const box = el("input", { type: "checkbox" });
  box.addEventListener("change", () => url.adjust({ [parameter]: box.checked ? 1 : null }));
  return {
    element: el("label", { title: explanation }, box, title),
    /** Returns whether it is ticked. */
    update() {
      box.checked = url.get(parameter) !== null;
      return box.checked;
    },
  };
}

/** @param {Segment} segment */
const drawSegment = ({ title, href, current }) => el("a", { href, "aria-current": current && "true" }, title);

/** Links side by side, of which one is the current. */
export function segmentedLinks() {
  const element = el("div", { class: "segments" });
  const show = keyedList(
    element,
    (segment) => segment.name,
    (segment) => segment,
    drawSegment,
  );
  return { element, show };
}

/**
 * Links that set the parameter `tab`.
 * @param {Changes} resets What else a change of tab changes.
 */
export function tabs(resets) {
  const { element, show } = segmentedLinks();
  return {
    element,
    /**
     * Returns the current tab's name.
     * @template {Partial<Record<string, string>>} Titles
     * @param {Titles} titles By name, the default first.
     */
    update(titles) {
      const names = Object.keys(titles);
      const [first] = names;
      const current = names.find((name) => name === url.get("tab")) ?? first;
      const segments = names.map((name) => ({
        name,
        title: titles[name] ?? name,
        current: name === current,
        href: url.here({ tab: name === first ? null : name, ...resets }),
      }));
      show(segments);
      return /** @type {keyof Titles & string} */ (current);
    },
  };
}

/**
 * Returns a function that shows one pane in `root` and updates it. A pane is made anew only after another was shown.
 * @param {HTMLElement} root
 * @param {AbortSignal} lifetime
 * @returns {<State>(create: CreatePane<State>, state?: State) => void}
 */
export function panes(root, lifetime) {
  /** @type {{ create: unknown, lifetime: AbortController, update: Function } | null} */
  let open = null;
  lifetime.addEventListener("abort", () => open?.lifetime.abort());
  return (create, state) => {
    if (!open || open.create !== create) {
      open?.lifetime.abort();
      root.replaceChildren();
      const paneLifetime = new AbortController();
      open = { create, lifetime: paneLifetime, update: create(root, paneLifetime.signal) };
    }
    open.update(state);
  };
}
