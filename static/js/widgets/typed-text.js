// Joins a box and a parameter of the URL, for a search that is too costly to repeat at every keystroke.
import * as url from "../core/url.js";

const TYPING_PAUSE_MS = 150;

/**
 * Puts what is typed into the URL at each pause.
 * @param {HTMLInputElement} input
 * @param {string} parameter
 * @param {AbortSignal} lifetime
 */
export function keepTextInUrl(input, parameter, lifetime) {
  /** @type {string | null} The parameter as it was last written or followed. */
  let followed = null;

  function write() {
    followed = input.value || null;
    url.adjust({ [parameter]: followed });
  }
  input.addEventListener("input", url.writeAfterPause(lifetime, write, TYPING_PAUSE_MS));

  return {
    write,
    /** What is typed, without the spaces around it. */
    text: () => input.value.trim(),
    /** Shows the URL's text, if that was changed by other means, such as Back. */
    followUrl() {
      if (url.get(parameter) === followed) return;
      followed = url.get(parameter);
      input.value = followed ?? "";
    },
  };
}
