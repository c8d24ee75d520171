// The Timeline: every slice of a profile, by device and lane.
import { get, whenChanged } from "../core/api.js";
import { debounce, el, setChildren } from "../core/dom.js";
import * as url from "../core/url.js";
import { createProfileChoice } from "../profile/choice.js";
import { hideDetails } from "../shell/details.js";
import { toggle } from "../widgets/controls.js";
import { addGestures } from "./gestures.js";
import { GUTTER, paintTimeline, RULER, sliceAt, timeOf } from "./paint.js";
import { arrange, laneKey, ROW_HEIGHT, rowsBetween } from "./rows.js";
import { describeHover, showAbsentOp, showSlice } from "./slice-details.js";
import { createTiles } from "./tiles.js";

const HINT = "Scroll to zoom, drag to pan, or use W A S D. Click a slice for its details, a step to zoom to it.";
const SHORTEST_RANGE_NS = 100;

const padded = ([start, end], share = 0.01) => [start - (end - start) * share, end + (end - start) * share];

export function createView(root, lifetime) {
  const scene = { width: 0, height: 0, scrollTop: 0, range: [0, 1], steps: [], layout: null, tile: null, selected: null, marking: false };
  let [choice, subject, tracks, rangeInUrl, frame] = [null, null, null, null, 0];
  const [canvas, spacer, tooltip] = [el("canvas", { role: "img", "aria-label": "Timeline" }), el("div"), el("div", { class: "tooltip", hidden: true })];
  const scroller = el("div", { class: "timeline", tabindex: 0, onscroll: redraw }, canvas, spacer);
  const everything = toggle("Repeats and noise", "everything", "Also show the lanes that only repeat others, and thread pool bookkeeping");
  const profile = createProfileChoice(lifetime, update);
  const tools = el("div", { class: "toolbar" }, profile.controls, everything.element, el("button", { class: "push", onclick: showAll }, "Fit"));
  setChildren(root, tools, profile.problems, scroller, el("div", { class: "hint" }, HINT), tooltip);
  const tiles = createTiles(lifetime, () => {
    scene.tile = tiles.current;
    redraw();
  });

  function redraw() {
    frame ||= requestAnimationFrame(() => {
      frame = 0;
      if (!tracks || lifetime.aborted) return;
      Object.assign(scene, { width: scroller.clientWidth, height: scroller.clientHeight, scrollTop: scroller.scrollTop });
      if (scene.width <= GUTTER) return;
      const size = [scene.width, scene.height].map((length) => Math.round(length * devicePixelRatio));
      if (canvas.width !== size[0] || canvas.height !== size[1]) [canvas.width, canvas.height] = size;
      canvas.style.cssText = `width:${scene.width}px;height:${scene.height}px;cursor:${canvas.style.cursor}`;
      spacer.style.height = `${Math.max(scene.layout.height + RULER - scene.height, 0)}px`;
      paintTimeline(canvas, scene);
      const rows = (margin) => rowsBetween(scene.layout, scene.scrollTop - margin, scene.scrollTop + scene.height + margin);
      tiles.request({ ...subject, node: url.get("node") }, choice.version, scene.range, scene.width - GUTTER, rows(0), rows(scene.height / 3));
    });
  }
  const resizer = new ResizeObserver(redraw);
  resizer.observe(scroller);

  const rememberRange = debounce(() => {
    const t = scene.range.map(Math.round).join();
    rangeInUrl = [t, ...rangeInUrl.slice(1)];
    url.adjust({ t });
  }, 150);
  lifetime.addEventListener("abort", () => {
    resizer.disconnect();
    rememberRange.cancel();
  });

  function setRange([start, end]) {
    if (!choice) return;
    const [first, last] = padded([0, Math.max(choice.about.end_ns, SHORTEST_RANGE_NS)]);
    const length = Math.min(Math.max(end - start, SHORTEST_RANGE_NS), last - first);
    const from = Math.min(Math.max((start + end - length) / 2, first), last - length);
    scene.range = [from, from + length];
    rememberRange();
    redraw();
  }

  function showAll() {
    rememberRange.cancel();
    rangeInUrl = null;
    url.adjust({ t: null });
    if (choice) update(choice);
  }

  function zoomToSelection() {
    const { start_ns: start, duration_ns: duration } = scene.selected ?? {};
    if (scene.selected) setRange(padded([start, start + Math.max(duration, 1000)], 1.5));
  }

  const laneAt = (y) => scene.layout?.lanes.find(({ top, height }) => y - RULER + scene.scrollTop < top + height && y - RULER + scene.scrollTop >= top);

  function click(x, y) {
    if (y < RULER) {
      const step = scene.steps.find(({ start_ns: start, end_ns: end }) => x > GUTTER && timeOf(scene, x) >= start && timeOf(scene, x) <= end);
      if (step) url.set({ steps: step.name, t: null });
    } else if (x < GUTTER) {
      const [lane, unfolded] = [laneAt(y), url.getAll("unfold")];
      if (lane?.foldable) url.adjust({ unfold: unfolded.includes(laneKey(lane)) ? unfolded.filter((key) => key !== laneKey(lane)) : [...unfolded, laneKey(lane)] });
    } else {
      const hit = sliceAt(scene, x, y);
      url.set({ slice: hit?.index, node: hit?.label.op || null });
    }
  }

  function hover(event) {
    const hit = event && sliceAt(scene, event.offsetX, event.offsetY);
    const lane = event && event.offsetX < GUTTER && event.offsetY > RULER && laneAt(event.offsetY);
    canvas.style.cursor = hit || lane?.foldable ? "pointer" : "default";
    tooltip.hidden = !hit && !lane;
    if (tooltip.hidden) return;
    setChildren(tooltip, hit ? describeHover(hit) : lane.name);
    tooltip.style.left = "0";
    tooltip.style.left = `${Math.min(event.clientX + 14, innerWidth - tooltip.offsetWidth - 8)}px`;
    tooltip.style.top = `${Math.min(event.clientY + 16, innerHeight - tooltip.offsetHeight - 8)}px`;
  }
  addGestures(scroller, canvas, scene, { setRange, click, hover, zoomToSelection, showAll }, lifetime);

  /** Brings a slice on screen, changing as little as will do. */
  function reveal({ start_ns: start, duration_ns: duration, row }) {
    const [from, to] = scene.range;
    if (start > to || start + duration < from) setRange([start + duration / 2 - (to - from) / 2, start + duration / 2 + (to - from) / 2]);
    const lane = scene.layout.lanes.find((other) => row !== null && row >= other.first_row && row < other.first_row + other.rows);
    if (!lane) return;
    if (!scene.layout.rowTops.has(row)) url.adjust({ unfold: [...url.getAll("unfold"), laneKey(lane)] });
    spacer.style.height = `${Math.max(scene.layout.height + RULER - scroller.clientHeight, 0)}px`;
    const top = scene.layout.rowTops.get(row);
    if (top < scroller.scrollTop || top + ROW_HEIGHT > scroller.scrollTop + scroller.clientHeight - RULER) scroller.scrollTop = top - scroller.clientHeight / 3;
  }

  const select = whenChanged(lifetime, async ({ index, node, ...wanted }, signal) => {
    const [from, to] = choice.window;
    const found = index === null && node === null ? null : await get("timeline/slice", { ...wanted, index, node, start_ns: from, end_ns: to }, signal);
    scene.selected = found?.slice;
    scene.marking = Boolean(found?.slice && node);
    if (found?.slice) showSlice(choice.run, found.slice);
    else if (found && node !== null) showAbsentOp(choice.run, node);
    else hideDetails();
    if (found?.slice && (index === null || url.get("t") === null || !scene.layout.rowTops.has(found.slice.row))) reveal(found.slice);
    redraw();
  });

  const loadTracks = whenChanged(lifetime, async (wanted, signal) => {
    const answer = await get("timeline", wanted, signal);
    if (JSON.stringify(subject) !== JSON.stringify(wanted)) scene.tile = null;
    [subject, tracks] = [wanted, answer.tracks];
    everything.element.hidden = !answer.hidden_slices;
    update(choice);
  });

  function update(chosen) {
    choice = chosen;
    const wanted = { ...choice.names, everything: everything.update() };
    loadTracks(wanted, choice.version);
    if (JSON.stringify(subject) !== JSON.stringify(wanted)) return;
    scene.steps = choice.about.steps;
    scene.layout = arrange(tracks, new Set(url.getAll("unfold")));
    // While the user drags, the range is ahead of the URL; it is taken from there only when the URL itself moved.
    const inUrl = [url.get("t"), choice.names.profile, ...(url.get("t") === null || !rangeInUrl ? choice.window : rangeInUrl.slice(2))];
    if (String(inUrl) !== String(rangeInUrl)) {
      rememberRange.cancel();
      const [start, end] = url.getNumbers("t", 2) ?? padded(choice.window);
      scene.range = [start, Math.max(end, start + SHORTEST_RANGE_NS)];
    }
    rangeInUrl = inUrl;
    select({ ...subject, index: url.get("slice"), node: url.get("node") });
    redraw();
  }

  return { update: profile.update };
}
