// Draws one failed allocation: the verdict, what to try, XLA's buffers, the allocator's pool, and the largest sizes.
/** @import { ChunkRun, ChunkSize, OutOfMemory, PeakBuffer, SameSizeTensor } from "#api" */
/** @import { Child } from "../core/dom.js" */
import { colourKey, el, withCode } from "../core/dom.js";
import { bytes, count, integer, percent, shape } from "../core/format.js";
import * as url from "../core/url.js";
import { figures } from "../widgets/notices.js";

const FREE_COLOUR = "color-mix(in srgb, var(--good) 35%, var(--surface))";
const LINKED_CANDIDATES = 4;
/** A run of chunks with more than this share of the map is wide enough for a border. */
const WIDE_SHARE = 1 / 300;
/** The limit must be this many times the pool for the rest to be mentioned. */
const CLEARLY_MORE = 1.01;
const ABOUT_CANDIDATES = "A dump names no tensor. Candidates are this run's tensors of the same size, and only that.";
const MEMORIES = { gpu: "A GPU's memory", tpu: "A TPU's memory", host: "The machine's own memory" };
const PARTS = {
  total: "in all",
  arguments: "arguments",
  results: "results",
  constants: "constants",
  temporary: "temporary",
  padding: "of that is padding",
};
const ABOUT_ARGUMENTS = "An argument: a weight, the optimizer's state or data";

/**
 * @param {Child} title
 * @param {...Child} content
 */
const card = (title, ...content) => el("section", { class: "card" }, el("h2", {}, title), content);

/** @param {SameSizeTensor} tensor */
function candidateLink({ name, shape: sizes, source }) {
  const href = url.link(source === "graph" ? "graph" : "checkpoints", { node: name });
  return el("a", { href, title: `In the run's ${source}` }, `${name} ${shape(sizes)}`);
}

/** @param {SameSizeTensor[]} candidates */
function candidateLinks(candidates) {
  return candidates
    .slice(0, LINKED_CANDIDATES)
    .map((tensor, position) => [position > 0 && ", ", candidateLink(tensor)]);
}

/** @param {ChunkRun} run */
function chunkTitle({ bytes: size, used_bytes: used, chunks }) {
  if (chunks > 1) return `${count(chunks, "chunk")}: ${bytes(used)} in use of ${bytes(size)}`;
  return `${bytes(size)} ${used ? "in use" : "free"}`;
}

/**
 * @param {ChunkRun[]} runs
 * @param {number} widthBytes What the map's whole width stands for.
 */
function chunkCells(runs, widthBytes) {
  return runs.map((run, position) => {
    const style = `flex:0 1 ${(100 * run.bytes) / widthBytes}%;--used:${(100 * run.used_bytes) / run.bytes}%`;
    const cell = el("div", { style, title: chunkTitle(run) });
    cell.classList.toggle("wide", run.bytes > widthBytes * WIDE_SHARE);
    cell.classList.toggle("region", position > 0 && runs[position - 1].region !== run.region);
    return cell;
  });
}

/**
 * Such as "256 MiB in 3 regions".
 * @param {OutOfMemory} failure
 * @param {number} poolBytes
 */
function poolText({ chunk_map: runs, limit_bytes: limit, lacks_chunks: lacksChunks }, poolBytes) {
  if (lacksChunks) return `${bytes(poolBytes)}; the log lacks the other chunks`;
  const text = `${bytes(poolBytes)} in ${count(runs[runs.length - 1].region + 1, "region")}`;
  if (limit === null || limit <= poolBytes * CLEARLY_MORE) return text;
  return `${text}; another ${bytes(limit - poolBytes)} were not claimed yet`;
}

/** @param {OutOfMemory} failure */
function poolCard(failure) {
  const request = failure.requested_bytes ?? 0;
  const poolBytes = failure.chunk_map.reduce((sum, run) => sum + run.bytes, 0);
  const widthBytes = Math.max(poolBytes, request);
  const cells = chunkCells(failure.chunk_map, widthBytes);
  const requestBar = el("div", { style: `width:${(100 * request) / widthBytes}%` });
  const keys = [
    colourKey("var(--accent)", "in use"),
    colourKey(FREE_COLOUR, "free"),
    request > 0 && colourKey("var(--bad)", "the request, to scale"),
    el("span", { class: "push" }, poolText(failure, poolBytes)),
  ];
  return card(
    `${failure.lacks_chunks ? "Part of the" : "The"} allocator's pool, by address`,
    el("div", { class: "chunk-map", role: "img", "aria-label": "Map of the chunks" }, cells),
    request > 0 && el("div", { class: "chunk-map request" }, requestBar),
    el("div", { class: "row keys", style: "padding-inline:0" }, keys),
  );
}

/**
 * @param {ChunkSize} size
 * @param {OutOfMemory} failure
 */
function sizeRow({ bytes: each, count: blocks, total_bytes: total, candidates }, { in_use_bytes: inUse, sizes }) {
  const share = Math.min(total / (inUse || sizes[0].total_bytes), 1);
  const title = inUse ? `${percent(share)} of what was in use` : null;
  const fill = el("i", { style: `--share:${100 * share}%` });
  const bar = el("div", { class: "bar", title }, fill, el("span", {}, bytes(total)));
  const links = candidates.length > 0 && [el("span", { class: "muted" }, "Candidates: "), candidateLinks(candidates)];
  return el("tr", {}, el("td", {}, bar), el("td", {}, `${integer(blocks)} × ${bytes(each)}`), el("td", {}, links));
}

/** @param {OutOfMemory} failure */
function sizesCard(failure) {
  const hasCandidates = failure.sizes.some(({ candidates }) => candidates.length > 0);
  const rows = failure.sizes.map((size) => sizeRow(size, failure));
  return card(
    "The sizes that hold the most",
    hasCandidates && el("p", { class: "muted" }, ABOUT_CANDIDATES),
    el("table", { class: "plain-table sizes" }, rows),
  );
}

/**
 * The user's own line, by the file's name. A library's line says nothing to them.
 * @param {PeakBuffer} buffer
 */
function sourceCell({ file, line, is_users: isUsers }) {
  if (!file || !isUsers) return el("td");
  return el("td", { title: `${file}:${line}` }, el("code", {}, `${file.split(/[/\\]/).at(-1)}:${line}`));
}

/** @param {OutOfMemory} failure */
function buffersTable({ buffers }) {
  const isPadded = buffers.some((buffer) => buffer.padding_bytes);
  const hasLines = buffers.some((buffer) => buffer.is_users);
  const titles = ["Size", isPadded && "Padding", "Tensor", hasLines && "Your line", "Op"];
  const rows = buffers.map((buffer) => {
    const fill = el("i", { style: `--share:${(100 * buffer.bytes) / (buffers[0].bytes || 1)}%` });
    const op = buffer.is_argument ? el("span", { class: "muted" }, ABOUT_ARGUMENTS) : buffer.op;
    return el(
      "tr",
      {},
      el("td", {}, el("div", { class: "bar" }, fill, el("span", {}, bytes(buffer.bytes)))),
      isPadded && el("td", {}, buffer.padding_bytes ? bytes(buffer.padding_bytes) : ""),
      el("td", {}, `${buffer.dtype ?? ""} ${shape(buffer.shape)}`),
      hasLines && sourceCell(buffer),
      el("td", {}, op),
    );
  });
  const heads = titles.map((title) => title && el("th", {}, title));
  return el("table", { class: "plain-table buffers" }, el("tr", {}, heads), rows);
}

/** @param {OutOfMemory} failure */
function programCard(failure) {
  const parts = figures(failure.program.map(({ name, bytes: size }) => [bytes(size), PARTS[name]]));
  return card(
    failure.buffers.length > 0 ? "The compiled program and its largest buffers" : "The compiled program",
    parts.length > 0 && el("div", { class: "figures" }, parts),
    failure.buffers.length > 0 && buffersTable(failure),
  );
}

/**
 * Such as "A GPU's memory (GPU_0_bfc)".
 * @param {OutOfMemory} failure
 */
function memoryTitle({ memory, allocator }) {
  if (!memory) return allocator ?? "The failure";
  return allocator ? `${MEMORIES[memory]} (${allocator})` : MEMORIES[memory];
}

/** @param {OutOfMemory} failure */
function adviceCard(failure) {
  /** @type {(size: number | null, name: string) => string[] | null} */
  const figure = (size, name) => (size === null ? null : [bytes(size), name]);
  const numbers = figures([
    figure(failure.requested_bytes, "requested"),
    figure(failure.largest_free_bytes, "largest free chunk"),
    figure(failure.device_free_bytes, "free"),
    figure(failure.in_use_bytes, "in use"),
    figure(failure.limit_bytes, "limit"),
  ]);
  const links = candidateLinks(failure.candidates);
  const remedies = failure.remedies.map((remedy) => el("li", {}, withCode(remedy)));
  return card(
    `${memoryTitle(failure)}, at line ${integer(failure.line)} of the log`,
    numbers.length > 0 && el("div", { class: "figures" }, numbers),
    links.length > 0 && el("p", {}, "Candidates for the request, by size alone: ", links),
    el("h2", {}, "What to try"),
    el("ol", {}, remedies),
  );
}

/** @param {OutOfMemory} failure */
export function drawFailure(failure) {
  return [
    el("h1", { class: "verdict bad" }, failure.message),
    adviceCard(failure),
    (failure.buffers.length > 0 || failure.program.length > 1) && programCard(failure),
    failure.chunk_map.length > 0 && poolCard(failure),
    failure.sizes.length > 0 && sizesCard(failure),
  ];
}
