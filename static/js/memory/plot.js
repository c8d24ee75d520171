// An allocator's use over time.
import { get, whenChanged } from "../core/api.js";
import { el } from "../core/dom.js";
import { bytes, byteUnit, timeUnit } from "../core/format.js";
import { colour } from "../core/theme.js";
import * as url from "../core/url.js";
import { createPlot, plainLabel } from "../widgets/plot.js";

const NAMED_STEPS = 16;

export function createMemoryPlot(lifetime) {
  const element = el("div", { class: "memory-plot" });
  let unitNs = 1;
  const draw = createPlot(element, lifetime, ({ x }) => url.adjust({ t: x?.map((time) => Math.round(time * unitNs)).join() }));

  const update = whenChanged(lifetime, async ({ names, allocator, peaks, range: [start, end], steps }, signal) => {
    const found = await get("memory/curves", { ...names, allocator, start_ns: Math.floor(start), end_ns: Math.ceil(end) + 1, width: Math.max(element.clientWidth, 16) }, signal);
    const [sizeName, sizeUnit] = byteUnit(Math.max(...peaks.map(([size]) => size ?? 0)));
    let timeName;
    [timeName, unitNs] = timeUnit(end);
    const trace = (curve, name, style) => ({
      x: curve.time_ns.map((time) => time / unitNs),
      y: curve.bytes.map((size) => size / sizeUnit),
      text: curve.bytes.map(bytes),
      name,
      mode: curve.bytes.length > 1 ? "lines" : "markers",
      hovertemplate: `<b>%{text}</b> ${name.toLowerCase()}<extra></extra>`,
      ...style,
    });
    const traces = [
      trace(found.traced, "Traced blocks", { fill: "tozeroy", fillcolor: colour("accent-soft"), line: { shape: "hv", width: 1.5, color: colour("accent"), simplify: false } }),
      trace(found.reported, "Reported by the allocator", { line: { shape: "hv", width: 1.5, color: colour("warn"), dash: "dot", simplify: false } }),
    ].filter(({ x }) => x.length);
    const shownSteps = steps.filter((step) => step.end_ns > start && step.start_ns < end);
    const named = steps.length > 1 && shownSteps.length <= NAMED_STEPS ? shownSteps : [];
    const stepLabels = named.map((step) => ({ x: Math.max(step.start_ns, start) / unitNs, yref: "paper", y: 1, text: plainLabel(step.name), xanchor: "left", yanchor: "bottom", showarrow: false }));
    const peakLabels = peaks
      .filter(([size, time]) => size !== null && time >= start && time <= end)
      .map(([size, time, tone]) => ({ x: time / unitNs, y: size / sizeUnit, text: `peak ${bytes(size)}`, font: { color: colour(tone) }, bgcolor: colour("surface"), arrowcolor: colour(tone), arrowwidth: 1, arrowhead: 6, ax: time > (start + end) / 2 ? -58 : 58, ay: -13 }));
    const layout = {
      margin: { l: 64, r: 16, t: 24, b: 28 },
      hovermode: "x unified",
      showlegend: traces.length > 1,
      legend: { orientation: "h", x: 0, y: -0.12, yanchor: "top" },
      xaxis: { range: [start / unitNs, end / unitNs], autorange: false, ticksuffix: ` ${timeName}`, exponentformat: "none" },
      yaxis: { fixedrange: true, rangemode: "tozero", ticksuffix: ` ${sizeName}`, exponentformat: "none" },
      shapes: named.map((step) => ({ type: "line", x0: step.start_ns / unitNs, x1: step.start_ns / unitNs, yref: "paper", y0: 0, y1: 1, line: { color: colour("edge"), width: 1, dash: "dot" } })),
      annotations: [...stepLabels, ...peakLabels],
    };
    await draw(traces, layout, signal);
  });
  return { element, update };
}
