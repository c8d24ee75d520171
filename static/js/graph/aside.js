// Which boxes stand beside the main graph. The server proposes some, and the user can move any box in or out.
// The user's choices are in the URL, and are kept for the next visit too.
/** @import { GraphBox } from "#api" */
/** @import { GraphSource } from "./types.js" */
import { store, stored } from "../core/storage.js";
import * as url from "../core/url.js";

/** @typedef {{ main: string[], aside: string[] }} Moves The ids of the boxes that the user moved to either side. */
/**
 * `automatic` says whether the server's proposals are followed. With `training`, the gradients and the optimizer stay
 * in the main graph, since the critical path runs through them.
 * @typedef {Moves & { automatic: boolean, training: boolean }} AsideChoices
 */

/** @param {GraphSource} source */
const storageKey = ({ run, graph }) => `aside ${location.pathname} ${run} ${graph}`;

/** @returns {AsideChoices} */
export const asideChoices = () => ({
  main: url.getAll("main"),
  aside: url.getAll("aside"),
  automatic: url.get("flat") === null,
  training: url.get("mark") === "critical",
});

/**
 * @param {AsideChoices} choices
 * @param {GraphBox} box
 */
export function isAside(choices, box) {
  if (choices.aside.includes(box.id)) return true;
  if (choices.main.includes(box.id) || (choices.training && box.training)) return false;
  return choices.automatic && box.aside !== null;
}

/**
 * Moves a box into the main graph, or aside.
 * @param {string} id
 * @param {keyof Moves} side
 */
export function moveBox(id, side) {
  const moves = {
    main: url.getAll("main").filter((other) => other !== id),
    aside: url.getAll("aside").filter((other) => other !== id),
  };
  moves[side].push(id);
  url.set(moves);
}

/**
 * Returns a function to call at every update. It keeps the moves for the next visit whenever they change, also by Back.
 * It returns those of the last visit if the URL has none, but only once for an entry of the history: later, their
 * absence means that the user has undone them.
 * @returns {(source: GraphSource) => Moves | null}
 */
export function createMoveKeeper() {
  /** @type {{ key: string, json: string } | null} The graph and its moves at the last update. */
  let last = null;

  return (source) => {
    const key = storageKey(source);
    const { main, aside } = asideChoices();
    const json = JSON.stringify({ main, aside });
    const isArrival = url.noted("visited") !== key;
    if (!isArrival && last?.key === key && last.json !== json) store(key, { main, aside });
    last = { key, json };
    url.note("visited", key);
    if (!isArrival || main.length || aside.length) return null;
    const kept = /** @type {Partial<Moves> | null} */ (stored(key));
    return kept?.main?.length || kept?.aside?.length ? { main: kept.main ?? [], aside: kept.aside ?? [] } : null;
  };
}
