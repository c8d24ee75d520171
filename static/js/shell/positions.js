// Brings back how far things were scrolled, and which folds were open, after a reload, Back or Forward.
// A link has no use for either, so they are a note on the history's entry and not in the URL.
import * as url from "../core/url.js";

/**
 * @typedef {object} Positions Both are by `keyOf` an element.
 * @property {Record<string, [left: number, top: number]>} scrolls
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

function note() {
  if (restoring) return;
  /** @type {Positions} */
  const positions = { scrolls: {}, folds: {} };
  for (const element of scrolled) {
    if (element.scrollLeft || element.scrollTop) {
      positions.scrolls[keyOf(element)] = [element.scrollLeft, element.scrollTop];
    } else {
      scrolled.delete(element);
    }
  }
  for (const fold of document.querySelectorAll("details")) positions.folds[keyOf(fold)] = fold.open;
  url.note("positions", positions);
}

/** @param {Positions} positions */
function apply({ scrolls, folds }) {
  for (const fold of document.querySelectorAll("details")) fold.open = folds[keyOf(fold)] ?? fold.open;
  for (const element of scrolled) if (!(keyOf(element) in scrolls)) element.scrollTo(0, 0);
  for (const [key, [left, top]] of Object.entries(scrolls)) document.querySelector(key)?.scrollTo(left, top);
}

/** @param {Positions} positions */
const areReached = ({ scrolls }) =>
  Object.entries(scrolls).every(([key, [, top]]) => (document.querySelector(key)?.scrollTop ?? 0) > top - 1);

/**
 * Applies the entry's positions at every frame while content arrives, until the view is complete or the user acts.
 */
async function restore() {
  const positions = /** @type {Positions | undefined} */ (url.noted("positions"));
  restoring = positions ?? null;
  let calmFrames = 0;
  while (restoring && restoring === positions) {
    apply(restoring);
    calmFrames = document.body.hasAttribute("aria-busy") ? 0 : calmFrames + 1;
    if (calmFrames > (areReached(restoring) ? CALM_FRAMES : MOST_CALM_FRAMES)) restoring = null;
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
