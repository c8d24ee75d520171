// Which scopes and lists the user has opened or closed. The URL has their ids, as `open` and `closed`.
import * as url from "../core/url.js";

/** Whether each that the user has clicked is open, by its id. */
export const chosenFolds = () =>
  new Map([
    ...url.getAll("open").map((id) => /** @type {const} */ ([id, true])),
    ...url.getAll("closed").map((id) => /** @type {const} */ ([id, false])),
  ]);

/** A text that differs whenever those do. */
export const foldsVersion = () => JSON.stringify([...chosenFolds()]);

/**
 * @param {string} id
 * @param {boolean} isOpen
 */
export function setFold(id, isOpen) {
  const folds = chosenFolds().set(id, isOpen);
  const ids = [...folds.keys()];
  url.set({ open: ids.filter((each) => folds.get(each)), closed: ids.filter((each) => !folds.get(each)) });
}
