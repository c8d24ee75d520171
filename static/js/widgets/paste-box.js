// A box for a job's output, which is pasted, typed, picked or dropped. The URL has the id of what it holds.
/** @import { GivenText } from "../core/given-texts.js" */
/** @import { Changes } from "../core/url.js" */
import { el } from "../core/dom.js";
import { keepText, keptText, newTextId, unstoreText } from "../core/given-texts.js";
import { FileError, MOST_CHARACTERS, readTextFile } from "../core/text-file.js";
import * as url from "../core/url.js";

/**
 * @typedef {object} PasteOptions
 * @property {string} title
 * @property {string} label What a screen reader calls the box.
 * @property {string} placeholder
 * @property {string} parameter The URL's parameter for the text's id.
 * @property {Changes} resets What else a new text changes.
 * @property {string} ifTooLong What to do with a text that is too long.
 * @property {() => void} onType Is called when typing has changed the text, but not the URL.
 */

const TYPING_PAUSE_MS = 200;
const LOST =
  "The text that this link is about is not here: it was given in another tab, was cleared, or was too long to " +
  "outlast a reload. Give it again.";

/**
 * Takes a file that is dropped anywhere on the page, which the browser would otherwise leave for that file.
 * @param {HTMLElement} target Is outlined while a file is held over the page.
 * @param {AbortSignal} signal
 * @param {(files: FileList) => void} onFiles
 */
function acceptDrops(target, signal, onFiles) {
  /** @param {DragEvent} event */
  function onDrag(event) {
    if (!event.dataTransfer?.types.includes("Files")) return;
    event.preventDefault();
    target.style.outline = event.type === "dragover" ? "2px dashed var(--accent)" : "";
    if (event.type === "drop") onFiles(event.dataTransfer.files);
  }
  for (const type of /** @type {const} */ (["dragover", "dragleave", "drop"]))
    addEventListener(type, onDrag, { signal });
}

/**
 * @param {AbortSignal} lifetime
 * @param {PasteOptions} options
 */
export function createPasteBox(lifetime, { title, label, placeholder, parameter, resets, ifTooLong, onType }) {
  /** @type {GivenText | null} */
  let shown = null;
  /** @type {string | null} The address at the last keystroke. While it stays, typing adds nothing to the history. */
  let typedAt = null;
  /** @type {{ message: string, at: string } | null} Why the last text was refused, and the address then. */
  let refusal = null;

  const box = el("textarea", { rows: 2, wrap: "off", "aria-label": label, placeholder, spellcheck: "false" });
  const chooser = el("input", { type: "file", hidden: true });
  const chooseButton = el("button", { class: "push", onclick: () => chooser.click() }, "Choose a file…");
  const clearButton = el("button", { hidden: true, onclick: clear });
  const warning = el("p", { class: "warning", role: "alert", hidden: true });
  const heading = el("div", { class: "row" }, el("h2", {}, title), chooseButton, clearButton, chooser);
  const element = el("section", { class: "card" }, heading, box, warning);

  const keepTyped = url.writeAfterPause(
    lifetime,
    () => {
      if (shown) keepText({ id: shown.id, text: box.value, file: null });
      onType();
    },
    TYPING_PAUSE_MS,
  );

  box.addEventListener("input", onInput);
  chooser.addEventListener("change", () => {
    takeFiles(chooser.files ?? []);
    chooser.value = ""; // Or choosing the same file again would do nothing.
  });
  acceptDrops(element, lifetime, takeFiles);

  /** @param {string} message */
  function refuse(message) {
    refusal = { message, at: location.href };
    update();
  }

  function clear() {
    keepTyped.cancel();
    unstoreText(url.get(parameter));
    url.set({ ...resets, [parameter]: null });
  }

  /** @param {GivenText} given */
  function show(given) {
    keepTyped.cancel();
    keepText(given);
    url.set({ ...resets, [parameter]: given.id });
  }

  /** @param {Event} event */
  function onInput(event) {
    const text = box.value;
    const isPaste = event instanceof InputEvent && event.inputType === "insertFromPaste";
    refusal = null;
    if (text.length > MOST_CHARACTERS) {
      box.value = shown?.file === null ? shown.text : "";
      refuse(`That text is too long for this page. ${ifTooLong}`);
    } else if (text === "") {
      clear();
    } else if (shown && !isPaste && typedAt === location.href) {
      keepTyped();
    } else {
      show({ id: newTextId(), text, file: null });
      typedAt = location.href;
    }
  }

  /** @param {ArrayLike<File>} files */
  async function takeFiles(files) {
    if (files.length > 1) refuse("Give one file at a time.");
    if (files.length !== 1) return;
    const file = files[0];
    try {
      const text = await readTextFile(file, ifTooLong);
      if (!lifetime.aborted) show({ id: newTextId(), text, file: file.name });
    } catch (error) {
      if (!(error instanceof FileError)) throw error;
      refuse(error.message);
    }
  }

  /** Shows the text that the URL names, and returns it. It returns the same object until the text changes. */
  function update() {
    const id = url.get(parameter);
    const given = keptText(id);
    const typed = given?.file === null ? given.text : "";
    if (given !== shown && box.value !== typed) box.value = typed;
    shown = given;
    clearButton.hidden = id === null;
    clearButton.textContent = given?.file ? `${given.file} ✕` : "Clear";
    if (refusal?.at !== location.href) refusal = null;
    const isLost = id !== null && given === null;
    warning.textContent = refusal?.message ?? (isLost ? LOST : "");
    warning.hidden = warning.textContent === "";
    return given?.text.trim() ? given : null;
  }

  return { element, update };
}
