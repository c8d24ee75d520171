// The tab "Alive": use over time, and below it what was alive at the peak or at the moment that is clicked.
/** @import { AllocatorSummary, MemoryMoment } from "#api" */
/** @import { GetParameters } from "#routes" */
/** @import { CreatePane } from "../widgets/controls.js" */
/** @import { Tile } from "../widgets/treemap.js" */
/** @import { BlockRow, LayerRow } from "./alive-rows.js" */
/** @import { PlotContents, PlotRequest } from "./plot.js" */
/** @import { AllocatorState } from "./view.js" */
import { get, whenChanged } from "../core/api.js";
import { colourKey, el, keepEnd, renewChildren } from "../core/dom.js";
import { bytes, moment as momentText } from "../core/format.js";
import { theme } from "../core/theme.js";
import * as url from "../core/url.js";
import { segmentedLinks } from "../widgets/controls.js";
import { createTable } from "../widgets/table.js";
import { createTreemap } from "../widgets/treemap.js";
import {
  BLOCK_COLUMNS,
  blockRows,
  isReal,
  KINDS,
  LAYER_COLUMNS,
  layerRows,
  totalBytes,
  withBars,
} from "./alive-rows.js";
import { createMemoryPlot } from "./plot.js";

/** @typedef {{ all: BlockRow[], blocks: BlockRow[], layers: LayerRow[] }} Rows Only `all` is not filtered. */

/** A kind with less than this share of the bytes is not named above the treemap. */
const LEAST_NAMED_SHARE = 1 / 500;
/** A moment is written precisely enough to tell this many apart in the profile. */
const DISTINCT_MOMENTS = 2000;

/**
 * @param {AllocatorSummary} allocator
 * @returns {MemoryMoment}
 */
function peakMoment({ traced_peak_ns: time, earlier_bytes: earlier, at_peak: blocks, kinds }) {
  const total = Object.values(kinds).reduce((sum, size) => sum + size, 0);
  return { time_ns: time ?? 0, total_bytes: total, earlier_bytes: earlier, blocks, kinds };
}

/**
 * The changes to the URL that select a block. An op may have several, so its name alone would not do.
 * @param {BlockRow} row
 */
const selecting = (row) => ({ node: isReal(row.op) ? row.op : null, block: row.id });

/**
 * The block that the URL names, or else the first of its op.
 * @param {BlockRow[]} blocks
 */
function selectedBlock(blocks) {
  const node = url.get("node");
  const id = url.getNumbers("block", 1)?.[0];
  return blocks.find((row) => row.id === id && selecting(row).node === node) ?? blocks.find((row) => row.op === node);
}

/** @param {BlockRow} row */
function tileLabel(row) {
  if (row.kind === "earlier") return KINDS.earlier.title;
  return isReal(row.layer) ? row.layer : row.op;
}

/**
 * @param {BlockRow} row
 * @param {string | null} node The selected op or layer.
 * @returns {Tile}
 */
function tileOf(row, node) {
  return {
    label: tileLabel(row),
    title: `${row.op}\n${KINDS[row.kind].title} ${row.tensor}`.trim(),
    size: row.bytes,
    note: isReal(row.op) ? row.kind : undefined,
    isSeeThrough: row.kind === "unused",
    group: row.band,
    colour: row.colour,
    href: isReal(row.op) ? url.here(selecting(row)) : null,
    chosen: row.op === node || row.layer === node,
  };
}

/**
 * The legend of both the chart and the treemap, with what each band holds at the moment that is listed.
 * @param {PlotContents} contents
 * @param {BlockRow[]} blocks
 * @param {PlotRequest["whole"]} whole
 */
function drawLegend({ bands, visible, dotted }, blocks, whole) {
  const byBand = Map.groupBy(blocks, (block) => block.band);
  const keys = bands.names
    .filter((name) => visible.includes(name) || byBand.has(name))
    .map((name) => {
      const own = byBand.get(name);
      const size = own && el("b", {}, bytes(totalBytes(own)));
      return colourKey(bands.colourOf(name), [keepEnd(bands.shortName(name)), size], name);
    });
  const isOnBusyStretch = whole !== null && url.get("t") === null;
  return [
    keys,
    dotted.map((name) => el("span", {}, `┈ ${name}`)),
    isOnBusyStretch && el("a", { href: url.here({ t: whole.join() }) }, "Show all the time"),
  ];
}

/**
 * The line above the treemap: the total, each kind's bytes, and how to get to another moment.
 * @param {MemoryMoment} moment
 * @param {boolean} isPeak
 * @param {number} profileNs The length of the profile.
 */
function drawSummary({ time_ns: time, total_bytes: total, kinds }, isPeak, profileNs) {
  const when = isPeak ? "the peak" : momentText(time, profileNs / DISTINCT_MOMENTS || 1);
  const parts = Object.entries(KINDS)
    .filter(([kind]) => kinds[kind] > total * LEAST_NAMED_SHARE)
    .map(([kind, { title, meaning }]) => el("span", { title: meaning }, `${title} ${bytes(kinds[kind])}`));
  const hint = isPeak
    ? el("span", { class: "push" }, "Click the chart to move")
    : el("a", { class: "push", href: url.here({ at: null, block: null }) }, "Back to the peak");
  return [el("b", {}, `${bytes(total)} at ${when}`), parts, hint];
}

/** @param {boolean} isByLayer */
const groupings = (isByLayer) => [
  { name: "tensor", title: "Tensors", current: !isByLayer, href: url.here({ by: null, sort: null }) },
  { name: "layer", title: "Layers", current: isByLayer, href: url.here({ by: "layer", sort: null }) },
];

/**
 * @param {AllocatorState} state
 * @param {number | null} clickedNs
 * @returns {PlotRequest}
 */
function plotRequest({ choice, allocator }, clickedNs) {
  return {
    names: { ...choice.names, allocator: allocator.name },
    range: url.getNumbers("t", 2) ?? allocator.busy_ns ?? choice.window,
    whole: allocator.busy_ns ? choice.window : null,
    limit: allocator.limit_bytes,
    marked: clickedNs ?? allocator.traced_peak_ns,
    isPeak: clickedNs === null,
    steps: choice.about.steps,
    theme: theme(),
  };
}

/** @type {CreatePane<AllocatorState>} */
export function createAlive(root, lifetime) {
  /** @type {AllocatorState} Set by the first update, which comes before all else. */
  let state;
  /** @type {MemoryMoment | null} Null while the peak is shown. */
  let clicked = null;
  /** @type {PlotContents | null} The chart's bands give the rows their colours, so those wait for it. */
  let contents = null;
  /** @type {{ inputs: unknown[], rows: Rows } | null} */
  let made = null;

  const plot = createMemoryPlot(lifetime, (drawn) => {
    contents = drawn;
    draw();
  });
  const legend = el("div", { class: "row keys layers" });
  const summary = el("div", { class: "row keys moment" });
  const grouping = segmentedLinks();
  const treemap = createTreemap(lifetime, bytes);
  root.append(plot.element, legend, el("div", { class: "moment-bar" }, summary, grouping.element), treemap.element);
  const fillTable = createTable(root, lifetime, { key: "id", placeholder: "Nothing matches.", onChoose });

  /** @param {BlockRow | LayerRow} row */
  function onChoose(row) {
    url.set("op" in row ? selecting(row) : { node: isReal(row.layer) ? row.layer : null, block: null });
  }

  /**
   * @param {GetParameters<"memory/alive"> | null} wanted Null for the peak, which the allocator already has.
   * @param {AbortSignal} signal
   */
  async function loadMoment(wanted, signal) {
    clicked = wanted ? await get("memory/alive", wanted, signal) : null;
    draw();
  }
  const load = whenChanged(lifetime, loadMoment);

  /**
   * The same rows for as long as nothing changes, since the table is drawn again for new ones.
   * @param {MemoryMoment} moment
   * @param {PlotContents["bands"]} bands
   */
  function rowsOf(moment, bands) {
    const inputs = [clicked ?? state.allocator, bands, state.filter];
    if (made?.inputs.every((input, position) => input === inputs[position])) return made.rows;
    const all = blockRows(moment, bands);
    const blocks = withBars(all.filter(state.matches));
    made = { inputs, rows: { all, blocks, layers: layerRows(blocks, moment.total_bytes) } };
    return made.rows;
  }

  function draw() {
    const { allocator, choice } = state;
    const moment = clicked ?? peakMoment(allocator);
    const isByLayer = url.get("by") === "layer";
    renewChildren(summary, drawSummary(moment, !clicked, choice.about.end_ns));
    grouping.show(groupings(isByLayer));
    if (!contents) return;
    const { all, blocks, layers } = rowsOf(moment, contents.bands);
    const node = url.get("node");
    renewChildren(legend, drawLegend(contents, all, allocator.busy_ns ? choice.window : null));
    treemap.update(blocks.map((row) => tileOf(row, node)));
    const table = isByLayer
      ? { columns: LAYER_COLUMNS, rows: layers, selected: node }
      : { columns: BLOCK_COLUMNS, rows: blocks, selected: selectedBlock(blocks)?.id ?? null };
    fillTable(/** @type {Parameters<typeof fillTable>[0]} */ ({ ...table, sortBy: "-bytes" }));
  }

  return (current) => {
    state = current;
    const clickedNs = url.getNumbers("at", 1)?.[0] ?? null;
    const request = plotRequest(state, clickedNs);
    plot.update(request, state.choice.version);
    load(clickedNs === null ? null : { ...request.names, time_ns: Math.round(clickedNs) }, state.choice.version);
    draw();
  };
}
