// Draws a layout as SVG. Each box is drawn around its own centre, and then moved into place.
/** @import { Child } from "../core/dom.js" */
/** @import { Box, DrawnBox, DrawnLevel, Layout, Link, Picture, Point, Route, Size, Stub } from "./types.js" */
import { svg } from "../core/dom.js";
import { count } from "../core/format.js";
import { opens, spokenName } from "./boxes.js";
import { placeLabels, shapeText } from "./edge-labels.js";
import { PADDING, TITLE_HEIGHT } from "./layout.js";

const CORNER_RADIUS = 8;
/** How far above and below a box's centre its two lines lie. */
const UPPER_LINE_Y = -6;
const LOWER_LINE_Y = 7;
/** A series looks like a stack: two more boxes peep out by this many pixels. */
const STACK_SHIFTS = [6, 3];
/** Half the width of an arrow's head, as a share of its length. */
const ARROW_SPREAD = 0.45;
const THICKEST_LINK = 2.5;

/** @type {(x: number, y: number) => string} */
const translate = (x, y) => `translate(${x},${y})`;
/** @param {Size} size */
const centred = ({ width, height }) => ({ x: -width / 2, y: -height / 2, width, height });
/** @type {(size: Size, attributes: Record<string, string>) => SVGRectElement} */
const roundedRectangle = (size, attributes) => svg("rect", { rx: CORNER_RADIUS, ...centred(size), ...attributes });

/**
 * Makes the elements for the top level and all that is open in it, and the picture that says which is which.
 * @param {Layout} layout
 */
export function drawGraph(layout) {
  const { width, height } = layout;
  const whole = { x: width / 2, y: height / 2, width: width || 1, height: height || 1 };
  /** @type {Picture} */
  const picture = { levels: new Map(), boxes: new Map(), labels: [], whole };
  return { picture, elements: drawLevel(layout, null, [0, 0], picture) };
}

/**
 * Draws a level, and adds it and its boxes to the picture.
 * @param {Layout} layout
 * @param {DrawnBox | null} holder The open box that it lies in.
 * @param {Point} corner Where its top left corner is in the whole picture.
 * @param {Picture} picture
 * @returns {Child}
 */
function drawLevel(layout, holder, [left, top], picture) {
  const labels = placeLabels(layout, [left, top], picture.labels);
  const links = layout.links.map((link) => ({
    ...link,
    element: link.route && drawLink(link, link.route, labels.get(link)),
  }));
  /** @type {DrawnLevel} */
  const level = { id: layout.id, boxes: [], links };
  picture.levels.set(level.id, level);
  const boxElements = [];
  for (const box of layout.boxes) {
    const place = { x: left + box.x, y: top + box.y, width: box.width, height: box.height };
    const drawn = { ...box, holder, place, element: box.inner ? drawTitleBar(box) : drawClosedBox(box) };
    level.boxes.push(drawn);
    picture.boxes.set(box.id, drawn);
    boxElements.push(box.inner ? drawOpenBox(drawn, box.inner, picture) : drawn.element);
  }
  return [
    layout.divider !== null && drawDivider(layout.divider, layout.height),
    links.map((link) => link.element),
    layout.stubs.map(drawStub),
    boxElements,
  ];
}

/**
 * A frame with the box's title bar and its level inside.
 * @param {DrawnBox} box
 * @param {Layout} inner
 * @param {Picture} picture
 */
function drawOpenBox(box, inner, picture) {
  const left = -inner.width / 2;
  const top = -box.height / 2 + TITLE_HEIGHT + PADDING;
  const level = drawLevel(inner, box, [box.place.x + left, box.place.y + top], picture);
  const frame = roundedRectangle(box, { class: "frame" });
  const content = svg("g", { transform: translate(left, top) }, level);
  return svg("g", { transform: translate(box.x, box.y) }, frame, box.element, content);
}

/** @param {Box} box An open one. */
function drawTitleBar(box) {
  const bar = roundedRectangle({ width: box.width, height: TITLE_HEIGHT }, { class: "shape" });
  const title = svg("text", {}, `− ${box.text} `, svg("tspan", { class: "badge" }));
  return drawButton(box, translate(0, -box.height / 2 + TITLE_HEIGHT / 2), bar, title);
}

/** @param {Box} box */
function drawClosedBox(box) {
  const transform = translate(box.x, box.y);
  if (box.kind === "constant") {
    const clickArea = svg("rect", { fill: "transparent", ...centred(box) });
    const dot = svg("circle", { class: "shape", cy: LOWER_LINE_Y, r: 5 });
    return drawButton(box, transform, clickArea, dot, svg("text", { y: UPPER_LINE_Y, class: "kind" }, box.text));
  }
  const label = svg("text", { y: box.note ? UPPER_LINE_Y : 0 }, opens(box) ? `+ ${box.text}` : box.text);
  return drawButton(box, transform, drawShape(box), label, drawBadge(box));
}

/**
 * An ellipse for an op, a stack for a series, and otherwise a rectangle.
 * @param {Box} box
 */
function drawShape(box) {
  if (box.kind === "op") return svg("ellipse", { class: "shape", rx: box.width / 2, ry: box.height / 2 });
  const shifts = box.kind === "series" ? STACK_SHIFTS : [];
  const behind = shifts.map((by) => roundedRectangle(box, { class: "shape", transform: translate(by, by / 2) }));
  return [behind, roundedRectangle(box, { class: "shape" })];
}

/**
 * The text into which paint.js writes the box's note or its cost: its second line, or else a spot beside it.
 * @param {Box} box
 */
function drawBadge(box) {
  const position = box.note ? { y: LOWER_LINE_Y } : { x: box.width / 2 + 3, style: "text-anchor:start" };
  return svg("text", { class: "badge kind", ...position });
}

/**
 * The part of a box that takes clicks and the focus.
 * @param {Box} box
 * @param {string} transform
 * @param {...Child} content
 */
function drawButton(box, transform, ...content) {
  const attributes = {
    class: `box ${box.kind}`,
    "data-id": box.id,
    role: "button",
    tabindex: 0,
    "aria-label": spokenName(box),
    "aria-expanded": opens(box) && String(box.inner !== null),
    transform,
  };
  return svg("g", attributes, svg("title", {}, tooltipOf(box)), content);
}

/** @param {Box} box */
function tooltipOf(box) {
  let about = opens(box) ? box.note : box.op;
  if (opens(box) && box.parameters > 0) about += `, ${count(box.parameters, "parameter")}`;
  const lines = [spokenName(box), about];
  if (box.isAside) lines.push(`${box.aside ?? "You moved it aside"}.`);
  return lines.filter(Boolean).join("\n");
}

/**
 * A stub stands for something outside the level, which feeds it or is fed by it.
 * @param {Stub} stub
 */
function drawStub(stub) {
  const attributes = { class: "stub", "data-node": stub.node, transform: translate(stub.x, stub.y) };
  const tooltip = svg("title", {}, `Outside this scope: ${stub.text}`);
  return svg("g", attributes, tooltip, roundedRectangle(stub, {}), svg("text", { class: "kind" }, stub.text));
}

/**
 * The line and the heading that set the auxiliary boxes apart.
 * @param {number} x
 * @param {number} height
 */
function drawDivider(x, height) {
  const line = svg("line", { x1: x, x2: x, y1: 0, y2: height });
  return svg("g", { class: "aside" }, line, svg("text", { x: x + 22, y: 6, class: "kind" }, "Auxiliary"));
}

/**
 * An arrow, which is thicker the more edges it stands for.
 * @param {Link} link
 * @param {Route} route
 * @param {Point | undefined} label The centre of the tensor's shape. If that has no room, only the tooltip gives it.
 */
function drawLink(link, { curve, tip }, label) {
  const shape = shapeText(link);
  const edges = [];
  if (link.data) edges.push(count(link.data, "data edge"));
  if (link.control) edges.push(count(link.control, "control edge"));
  const [start, ...segments] = curve;
  const thickness = Math.min(1 + Math.log2(link.data || 1) / 3, THICKEST_LINK);
  return svg(
    "g",
    { class: link.data ? "link" : "link control" },
    svg("title", {}, [edges.join(", "), shape].filter(Boolean).join("\n")),
    svg("path", { d: `M${start}C${segments.join(" ")}`, "stroke-width": thickness }),
    drawArrowHead(curve[curve.length - 1], tip),
    label && svg("text", { x: label[0], y: label[1] }, shape),
  );
}

/**
 * @param {Point} base
 * @param {Point} tip
 */
function drawArrowHead([baseX, baseY], [tipX, tipY]) {
  const acrossX = (baseY - tipY) * ARROW_SPREAD;
  const acrossY = (tipX - baseX) * ARROW_SPREAD;
  const points = `${tipX},${tipY} ${baseX + acrossX},${baseY + acrossY} ${baseX - acrossX},${baseY - acrossY}`;
  return svg("polygon", { points });
}
