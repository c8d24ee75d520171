// The Variables tab: a checkpoint's variables, as a tree by scope and as a treemap of their sizes.
/** @import { CheckpointListing, ListedTensor } from "#api" */
/** @import { Column } from "../widgets/table.js" */
/** @import { Tile } from "../widgets/treemap.js" */
/** @import { Branch, Tensor, TreeRow } from "./tree.js" */
/** @import { CheckpointNames, CreateTab, TabState } from "./view.js" */
import { get, whenChanged } from "../core/api.js";
import { el, keepEnd, setChildren } from "../core/dom.js";
import { bytes, integer, shape } from "../core/format.js";
import { opColour } from "../core/theme.js";
import * as url from "../core/url.js";
import { flags } from "../tensor/viewer.js";
import { figures } from "../widgets/notices.js";
import { barColumn, createTable, numberColumn, textColumn } from "../widgets/table.js";
import { createTreemap } from "../widgets/treemap.js";
import { chosenFolds, setFold } from "./folds.js";
import { holds, sum, treeRows } from "./tree.js";

/** @typedef {TreeRow & { shapeText?: string, dtype?: string }} VariableRow */

/** A tree of up to this many variables starts open. */
const FEW = 60;
/** Up to this size every value is read unasked, to flag the bad tensors. */
const QUICK_BYTES = 2 ** 28;
const STATE_COLOUR = "#c3c9d4";
const INDENT_PIXELS = 14;

/** @param {VariableRow} row */
function drawLabel(row) {
  const style = `padding-left:${row.depth * INDENT_PIXELS}px;font-weight:${row.depth === 0 ? 600 : 400}`;
  const arrow = row.open ? "▾" : "▸";
  return el(
    "div",
    { class: "with-swatch", style },
    el("span", { class: "twisty" }, row.tensor ? "" : arrow),
    keepEnd(row.label, "span", { title: row.tensor?.name ?? row.label }),
    flags(row.tensor ?? row),
  );
}

/** The tree has an order of its own. */
const UNSORTED = { headerSort: false };
/** @type {Column<VariableRow>[]} */
const COLUMNS = [
  textColumn("Variable", "label", { ...UNSORTED, minWidth: 220, widthGrow: 4 }, (_, row) => drawLabel(row)),
  textColumn("Shape", "shapeText", { ...UNSORTED, widthGrow: 2, minWidth: 100 }),
  textColumn("Type", "dtype", { ...UNSORTED, width: 84, responsive: 4 }),
  numberColumn("Values", "elements", integer, { ...UNSORTED, width: 100, responsive: 3 }),
  barColumn("Size", "size_bytes", bytes, { ...UNSORTED, responsive: 2 }),
];

/**
 * @param {TreeRow} row
 * @returns {VariableRow}
 */
const withType = (row) => (row.tensor ? { ...row, shapeText: shape(row.tensor.shape), dtype: row.tensor.dtype } : row);

/** @param {readonly Tensor[]} tensors */
function drawTotals(tensors) {
  const weights = tensors.filter((tensor) => !tensor.optimizer);
  const state = tensors.filter((tensor) => tensor.optimizer);
  return figures([
    [integer(sum(weights, "elements")), `parameters in ${integer(weights.length)} variables`],
    [bytes(sum(weights, "size_bytes")), "of weights"],
    state.length > 0 && [bytes(sum(state, "size_bytes")), "of optimizer state"],
  ]);
}

/**
 * @param {Tensor} tensor
 * @param {ListedTensor | undefined} selected
 * @returns {Tile}
 */
function asTile({ key, name, optimizer: isState, size_bytes: size }, selected) {
  const scope = name.slice(0, name.lastIndexOf("/") + 1);
  return {
    label: name,
    title: name,
    size,
    group: isState,
    // A colour goes by the last part of a name, so the whole scope is made one part.
    colour: isState ? STATE_COLOUR : opColour(scope.replaceAll("/", " ")),
    href: url.here({ node: key, index: null }),
    chosen: key === selected?.key,
  };
}

/**
 * The tensors in a scope that was chosen on another page, or all of them if it has none.
 * @param {Tensor[]} tensors
 * @param {string | null} scope
 */
function narrowedTo(tensors, scope) {
  const inside = scope ? tensors.filter(({ name }) => `/${name}`.includes(`/${scope}/`)) : [];
  return inside.length > 0 ? inside : tensors;
}

/**
 * Returns a function that says whether a branch is open before the user has clicked it.
 * @param {Tensor[]} all
 * @param {Tensor[]} shown
 * @param {ListedTensor | undefined} selected
 * @returns {(branch: Branch) => boolean}
 */
function openAtFirst(all, shown, selected) {
  const hasFewWeights = all.filter((tensor) => !tensor.optimizer).length <= FEW;
  const isNarrowedToFew = shown.length < all.length && shown.length <= FEW;
  return (branch) => {
    if (branch.isOnlyChild || isNarrowedToFew || (selected && holds(branch, selected))) return true;
    const isWeights = !branch.tensors[0].optimizer;
    return isWeights && (branch.depth === 0 || hasFewWeights);
  };
}

function checkAllButton() {
  const title = "Read every value, to flag NaN, Inf, all-zero and damaged tensors";
  return el("button", { class: "push", title, onclick: () => url.adjust({ check: 1 }) }, "Check all values");
}

/** @type {CreateTab} */
export function createVariables(root, lifetime) {
  const totals = el("div", { class: "figures" });
  const checkAll = checkAllButton();
  const treemap = createTreemap(lifetime, bytes);
  root.append(totals, treemap.element);
  const show = createTable(root, lifetime, {
    key: "id",
    placeholder: "No variable matches.",
    onChoose: choose,
    selectable: (row) => row.tensor !== null,
  });
  /** @type {TabState} */
  let state;
  /** @type {{ listing: CheckpointListing, tensors: Tensor[] } | null} A listing's tensors with their statistics. */
  let measured = null;
  /** @type {unknown[] | null} What the tab was last drawn from. */
  let drawnFrom = null;

  /** @param {VariableRow} row */
  function choose(row) {
    if (row.tensor) url.set({ node: row.id, index: null });
    else setFold(row.id, !row.open);
  }

  /**
   * @param {CheckpointNames | null} names
   * @param {AbortSignal} signal
   */
  async function loadStatistics(names, signal) {
    const { listing } = state;
    if (names) {
      const { tensors } = await get("checkpoint", { ...names, stats: true }, signal);
      measured = { listing, tensors };
    }
    draw();
  }
  const measure = whenChanged(lifetime, loadStatistics);

  function draw() {
    const { listing, selected, matches } = state;
    const all = measured?.listing === listing ? measured.tensors : listing.tensors;
    const scope = selected ? null : url.get("node");
    const inputs = [all, selected, location.search];
    if (drawnFrom?.every((input, index) => input === inputs[index])) return;
    drawnFrom = inputs;

    const needsAsking = all === listing.tensors && listing.size_bytes > QUICK_BYTES;
    setChildren(totals, drawTotals(all), needsAsking && checkAll);
    const shown = narrowedTo(all, scope).filter(matches);
    const isOpenAtFirst = openAtFirst(all, shown, selected);
    const folds = chosenFolds();
    const rows = treeRows(shown, (branch) => folds.get(branch.id) ?? isOpenAtFirst(branch), listing.size_bytes);
    show({ columns: COLUMNS, rows: rows.map(withType), sortBy: null, selected: selected?.key ?? null });
    treemap.update(shown.map((tensor) => asTile(tensor, selected)));
  }

  return (current) => {
    state = current;
    const readsValues = state.listing.size_bytes <= QUICK_BYTES || url.get("check");
    measure(readsValues ? state.names : null, state.version);
    draw();
  };
}
