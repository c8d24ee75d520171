// The timeline's search box. Its text is the URL's `find`, whose matches the timeline marks; Enter and the buttons
// step through them in time order.
/** @import { GetParameters } from "#routes" */
/** @import { TimelineNames } from "./scene.js" */
import { get, whenChanged } from "../core/api.js";
import { el } from "../core/dom.js";
import { integer } from "../core/format.js";
import * as url from "../core/url.js";
import { keepTextInUrl } from "../widgets/typed-text.js";
import { selecting } from "./selection.js";

/** The URL's text to find, without the spaces around it. */
export const searchedText = () => url.get("find")?.trim() ?? "";

/**
 * @param {AbortSignal} lifetime
 * @param {() => GetParameters<"timeline/next">} whereToLook Gives the timeline to search, and the time from which to
 *   look when nothing is selected.
 * @param {() => void} onFind Is called when a match has been selected, even if it was already.
 */
export function createSearch(lifetime, whereToLook, onFind) {
  /** @type {number | null} */
  let matchCount = null;
  /** @type {number | null} The selected slice's position among the matches, if it is one. */
  let place = null;
  /** Tells one press from the next, which would otherwise be taken for the same request. */
  let presses = 0;

  const input = el("input", { type: "search", placeholder: "Find a slice", "aria-label": "Find a slice" });
  const status = el("span", { class: "matches", role: "status" });
  const buttons = [stepButton("‹", "Previous match", false), stepButton("›", "Next match", true)];
  const extras = el("span", { class: "row", hidden: true }, buttons, status);
  const typing = keepTextInUrl(input, "find", lifetime);
  input.addEventListener("keydown", (event) => {
    if (event.key === "Enter") step(!event.shiftKey);
  });

  /**
   * @param {string} symbol
   * @param {string} name
   * @param {boolean} forward
   */
  function stepButton(symbol, name, forward) {
    return el("button", { "aria-label": name, title: name, onclick: () => step(forward) }, symbol);
  }

  /**
   * @param {{ forward: boolean, press: number }} wanted
   * @param {AbortSignal} signal
   */
  async function selectNextMatch({ forward }, signal) {
    const parameters = { ...whereToLook(), text: typing.text(), current: url.get("slice"), forward };
    const { index, op } = await get("timeline/next", parameters, signal);
    if (index === null) return;
    url.adjust(selecting(parameters.profile, index, op));
    onFind();
  }
  const jump = whenChanged(lifetime, selectNextMatch);

  /** @param {boolean} forward */
  function step(forward) {
    typing.write();
    presses += 1;
    if (typing.text()) jump({ forward, press: presses });
  }

  /**
   * @param {GetParameters<"timeline/slice"> | null} wanted
   * @param {AbortSignal} signal
   */
  async function loadPlace(wanted, signal) {
    place = wanted && (await get("timeline/slice", wanted, signal)).place;
    showStatus();
  }
  const requestPlace = whenChanged(lifetime, loadPlace);

  /** Such as "12 found", or "3 of 12" while a match is selected. */
  function showStatus() {
    if (matchCount === null) status.textContent = "";
    else if (place === null) status.textContent = `${integer(matchCount)} found`;
    else status.textContent = `${integer(place + 1)} of ${integer(matchCount)}`;
  }

  return {
    elements: [input, extras],
    /**
     * @param {TimelineNames} names
     * @param {string} version
     */
    update(names, version) {
      const text = searchedText();
      const index = url.get("slice");
      typing.followUrl();
      extras.hidden = !text;
      requestPlace(text && index !== null ? { ...names, text, index } : null, version);
    },
    /** @param {number | null} matches */
    showCount(matches) {
      matchCount = matches;
      showStatus();
    },
  };
}
