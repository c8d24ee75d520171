// Toolbar controls. Each shows a value from the URL, and `update` leaves it alone unless that changed.
import { el, setChildren } from "../core/dom.js";
import * as url from "../core/url.js";

export function picker(title, onPick) {
  const select = el("select", { "aria-label": title, onchange: () => onPick(select.value) });
  let shown;
  return {
    element: el("label", {}, title, select),
    /** `options` are [value, text] pairs. */
    update(options, value) {
      const all = options.some(([other]) => other === value) ? options : [...options, [value, value]];
      if (shown !== (shown = JSON.stringify(all))) setChildren(select, all.map(([other, text]) => el("option", { value: other }, text)));
      select.value = value;
    },
  };
}

export function searchBox(placeholder, parameter) {
  const element = el("input", {
    type: "search",
    placeholder,
    "aria-label": placeholder,
    oninput: () => url.adjust({ [parameter]: element.value || null }),
  });
  return {
    element,
    /** Returns the text in lower case. */
    update() {
      const text = url.get(parameter) ?? "";
      if (element.value !== text) element.value = text;
      return text.toLowerCase();
    },
  };
}

export function toggle(title, parameter, explanation) {
  const box = el("input", { type: "checkbox", onchange: () => url.adjust({ [parameter]: box.checked ? 1 : null }) });
  return {
    element: el("label", { title: explanation }, box, title),
    update: () => (box.checked = url.get(parameter) !== null),
  };
}
