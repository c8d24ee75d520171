// The whole picture as a file that needs none of our style sheets.
import { ApiError } from "../core/api.js";
import { download, svg } from "../core/dom.js";
import { colour } from "../core/theme.js";

const MARGIN = 24;
/** Browsers refuse a canvas much larger than this. */
const [MOST_PIXELS, LONGEST_SIDE] = [1e8, 16_000];
const STYLES = ["fill", "stroke", "stroke-width", "stroke-dasharray", "opacity", "font-family", "font-size", "font-weight", "text-anchor", "dominant-baseline", "paint-order"];

/** A mixed colour is computed as `color(srgb …)`, which drawing programs don't know. */
function plain(value) {
  const [, ...parts] = /^color\(srgb (\S+) (\S+) ([^\s)]+)(?: \/ ([^)]+))?\)$/.exec(value) ?? [];
  return parts.length ? `rgba(${parts.slice(0, 3).map((part) => Math.round(255 * part))},${parts[3] ?? 1})` : value;
}

function standalone(scene, whole) {
  const copy = scene.cloneNode(true);
  const originals = scene.querySelectorAll("*");
  copy.querySelectorAll("*").forEach((element, index) => {
    const style = getComputedStyle(originals[index]);
    for (const name of ["style", "class", "tabindex", "role"]) element.removeAttribute(name);
    for (const name of { g: ["opacity"], title: [] }[element.tagName] ?? STYLES) element.setAttribute(name, plain(style.getPropertyValue(name)));
  });
  copy.setAttribute("transform", `translate(${MARGIN},${MARGIN})`);
  const [width, height] = [Math.ceil(whole.width) + 2 * MARGIN, Math.ceil(whole.height) + 2 * MARGIN];
  const file = svg("svg", { width, height, viewBox: `0 0 ${width} ${height}` }, svg("rect", { width, height, fill: colour("page") }), copy);
  return { width, height, blob: new Blob([new XMLSerializer().serializeToString(file)], { type: "image/svg+xml" }) };
}

export async function save(scene, whole, format) {
  const { width, height, blob } = standalone(scene, whole);
  if (format === "svg") return download(blob, "graph.svg");
  const image = Object.assign(new Image(), { src: URL.createObjectURL(blob) });
  await image.decode().finally(() => URL.revokeObjectURL(image.src));
  const k = Math.min(2, LONGEST_SIDE / Math.max(width, height), Math.sqrt(MOST_PIXELS / (width * height)));
  const canvas = new OffscreenCanvas(Math.ceil(width * k), Math.ceil(height * k));
  canvas.getContext("2d").drawImage(image, 0, 0, canvas.width, canvas.height);
  const png = await canvas.convertToBlob().catch(() => {
    throw new ApiError("The picture is too large for a PNG. Close some scopes, or save it as SVG.");
  });
  return download(png, "graph.png");
}
