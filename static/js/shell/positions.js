// Brings back how far things were scrolled, and which folds were open, after a reload, Back or Forward.
// A link has no use for either, so they are a note on the history's entry and not in the URL.
import * as url from "../core/url.js";

/**
 * How far an element is scrolled. A long table draws only some rows and estimates the room for the others, so its
 * first `row` on screen says more exactly where it is.
 * @typedef {{ left: number, top: number, row?: { text: string | null, offset: number } }} Scroll
 */
/**
 * @typedef {object} Positions Both are by `keyOf` an element.
 * @property {Record<string, Scroll>} scrolls
 * @property {Record<string, boolean>} folds Whether each `details` is open.
 */

const PAUSE_MS = 150;
/** A view has all its content once nothing has been loading for this many frames. */
const CALM_FRAMES = 12;
/** If there is still no room to scroll that far, more may be on its way in the background, as findings are. */
const MOST_CALM_FRAMES = 300;
const USER_EVENTS = ["pointerdown", "keydown", "wheel"];

/** @type {Set<Element>} The elements that have been scrolled. */
const scrolled = new Set();
/** @type {Positions | null} What is being brought back. */
let restoring = null;

/**
 * The steps from the nearest element with an id, which lead to the element's like when the view is drawn again.
 * @param {Element} element
 * @returns {string}
 */
function keyOf(element) {
  const { id, localName, parentElement: parent } = element;
  if (id) return `#${CSS.escape(id)}`;
  return parent ? `${keyOf(parent)} > :nth-child(${[...parent.children].indexOf(element) + 1})` : localName;
}

/**
 * The rows of a table that are drawn, each with its distance from the table's top edge.
 * @param {Element} element
 */
function rowsOf(element) {
  const edge = element.getBoundingClientRect().top;
  return [...element.querySelectorAll(":scope > * > [role=row]")].map((row) => ({
    text: row.textContent,
    offset: row.getBoundingClientRect().top - edge,
  }));
}

/**
 * @param {Element} element
 * @param {Scroll} scroll
 * @returns {boolean} Whether there was room to scroll that far.
 */
function scrollTo(element, { left, top, row }) {
  element.scrollTo(left, top);
  const shifts = rowsOf(element).flatMap(({ text, offset }) => (text === row?.text ? offset - row.offset : []));
  if (shifts.length === 0) return element.scrollTop > top - 1;
  element.scrollBy(0, shifts.sort((a, b) => Math.abs(a) - Math.abs(b))[0]);
  return true;
}

function note() {
  if (restoring) return;
  /** @type {Positions} */
  const positions = { scrolls: {}, folds: {} };
  for (const element of scrolled) {
    if (element.scrollLeft || element.scrollTop) {
      const row = rowsOf(element).find(({ offset }) => offset >= 0);
      positions.scrolls[keyOf(element)] = { left: element.scrollLeft, top: element.scrollTop, row };
    } else {
      scrolled.delete(element);
    }
  }
  for (const fold of document.querySelectorAll("details")) positions.folds[keyOf(fold)] = fold.open;
  url.note("positions", positions);
}

/**
 * @param {Positions} positions
 * @returns {boolean} Whether all of them were reached.
 */
function apply({ scrolls, folds }) {
  for (const fold of document.querySelectorAll("details")) fold.open = folds[keyOf(fold)] ?? fold.open;
  for (const element of scrolled) if (!(keyOf(element) in scrolls)) element.scrollTo(0, 0);
  const reached = Object.entries(scrolls).map(([key, scroll]) => {
    const element = document.querySelector(key);
    return element !== null && scrollTo(element, scroll);
  });
  return reached.every(Boolean);
}

/**
 * Applies the entry's positions at every frame while content arrives, until the view is complete or the user acts.
 */
async function restore() {
  const positions = /** @type {Positions | undefined} */ (url.noted("positions"));
  restoring = positions ?? null;
  let calmFrames = 0;
  while (restoring && restoring === positions) {
    const isReached = apply(restoring);
    calmFrames = document.body.hasAttribute("aria-busy") ? 0 : calmFrames + 1;
    if (calmFrames > (isReached ? CALM_FRAMES : MOST_CALM_FRAMES)) restoring = null;
    await new Promise(requestAnimationFrame);
  }
}

/**
 * Starts to keep the positions. Call it when the first view has been made.
 * @param {AbortSignal} lifetime
 */
export function keepPositions(lifetime) {
  const noteSoon = url.writeAfterPause(lifetime, note, PAUSE_MS);

  /** @param {Event} event */
  function onScroll({ target }) {
    if (!(target instanceof Element) || target.matches("input, [data-scroll-in-url]")) return;
    scrolled.add(target);
    noteSoon();
  }

  addEventListener("scroll", onScroll, { capture: true });
  // An element that is drawn anew loses its position without any event.
  new MutationObserver(noteSoon).observe(document.body, { subtree: true, childList: true, attributeFilter: ["open"] });
  for (const type of USER_EVENTS) addEventListener(type, () => (restoring = null), { capture: true, passive: true });
  addEventListener("popstate", restore);
  restore();
}
