// The logs and errors that the user has pasted or dropped. They are too long for the URL, which has only their ids.
//
// They last as long as the browser's tab, and the newest outlast a reload too.

/** @typedef {{ id: string, text: string, file: string | null }} GivenText `file` names the one it came from. */

const STORAGE_KEY = "tfinspect-given-texts";
/** Browsers give a tab's storage some five million characters, and JSON adds to a text's. */
const MOST_STORED_CHARACTERS = 4_000_000;
const MOST_HELD_CHARACTERS = 1 << 26;

/** @type {GivenText[]} The newest first. */
let texts = storedTexts();
/** @type {Set<string>} The ids of those that the user has cleared. */
const unstored = new Set();

function storedTexts() {
  try {
    return JSON.parse(sessionStorage.getItem(STORAGE_KEY) ?? "[]");
  } catch {
    return [];
  }
}

/**
 * As many of the texts as fit, the newest before the others.
 * @param {number} characters
 */
function newestWithin(characters) {
  const fitting = [];
  let room = characters;
  for (const given of texts) {
    if (given.text.length > room) continue;
    fitting.push(given);
    room -= given.text.length;
  }
  return fitting;
}

/** An id that no other tab has either, so that a copied link never shows another text. */
export const newTextId = () => crypto.getRandomValues(new Uint32Array(1))[0].toString(36);

/**
 * Keeps a text, in place of any with the same id.
 * @param {GivenText} given
 */
export function keepText(given) {
  texts = [given, ...texts.filter(({ id }) => id !== given.id)];
  texts = newestWithin(MOST_HELD_CHARACTERS);
  store();
}

/**
 * Takes a text out of the tab's storage, since a log may hold secrets. Back still finds it, until the page is reloaded.
 * @param {string | null} id
 */
export function unstoreText(id) {
  if (id !== null) unstored.add(id);
  store();
}

function store() {
  const stored = newestWithin(MOST_STORED_CHARACTERS).filter(({ id }) => !unstored.has(id));
  try {
    sessionStorage.removeItem(STORAGE_KEY);
    sessionStorage.setItem(STORAGE_KEY, JSON.stringify(stored));
  } catch {
    // Storage is blocked or full, so they last as long as the page.
  }
}

/** @param {string | null} id */
export const keptText = (id) => texts.find((given) => given.id === id) ?? null;
