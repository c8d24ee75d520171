// A layout as SVG. Every box's own coordinates have its centre at the origin.
import { svg } from "../core/dom.js";
import { count } from "../core/format.js";
import { opColour } from "../core/theme.js";
import { isScope, PADDING, TITLE_HEIGHT } from "./layout.js";

const centred = (width, height) => ({ x: -width / 2, y: -height / 2, width, height });

function labels({ label, note }) {
  return note ? [svg("text", { y: -6 }, label), svg("text", { y: 8, class: "kind" }, note)] : [svg("text", {}, label)];
}

function button(box, attributes, ...content) {
  const name = isScope(box) ? (box.kind === "section" ? box.label : box.id.slice(0, -1)) : box.id;
  const tip = svg("title", {}, `${name}\n${isScope(box) ? `${box.note}: click to ${box.inner ? "close" : "open"}` : box.op}`);
  const aria = { role: "button", tabindex: 0, "aria-label": name, "aria-expanded": isScope(box) && String(Boolean(box.inner)) };
  return svg("g", { class: box.kind, "data-id": box.id, ...aria, ...attributes }, tip, content);
}

function drawBox(box, origin, drawing) {
  const transform = `translate(${box.x},${box.y})`;
  const [x, y, frame] = [origin.x + box.x, origin.y + box.y, centred(box.width, box.height)];
  drawing.places.set(box.id, { x, y, width: box.width, height: box.height });
  if (box.inner) {
    const inside = { x: -box.inner.width / 2, y: frame.y + TITLE_HEIGHT + PADDING };
    const title = { transform: `translate(0,${frame.y + TITLE_HEIGHT / 2})` };
    const bar = svg("rect", { class: "shape", rx: 8, ...centred(box.width, TITLE_HEIGHT) });
    return svg(
      "g",
      { transform },
      svg("rect", { class: "frame", rx: 8, ...frame }),
      drawing.pinned.has(box.id) ? svg("g", { class: box.kind, ...title }, bar, svg("text", {}, box.label)) : button(box, title, bar, svg("text", {}, `− ${box.label}`)),
      svg("g", { transform: `translate(${inside.x},${inside.y})` }, drawLevel(box.inner, { x: x + inside.x, y: y + inside.y }, drawing)),
    );
  }
  if (isScope(box)) return button(box, { transform }, svg("rect", { class: "shape", rx: 8, ...frame }), labels({ ...box, label: `+ ${box.label}` }));
  if (box.kind === "constant") {
    const target = svg("rect", { fill: "transparent", ...frame });
    return button(box, { transform }, target, svg("circle", { class: "shape", cy: 7, r: 5 }), svg("text", { y: -7, class: "kind" }, box.label));
  }
  const ellipse = svg("ellipse", { class: "shape", rx: box.width / 2, ry: box.height / 2 });
  return button(box, { transform, style: `--colour:${opColour(box.id)}` }, ellipse, labels(box));
}

function arrowHead([fromX, fromY], [x, y]) {
  const [acrossX, acrossY] = [(fromY - y) * 0.45, (x - fromX) * 0.45];
  return svg("polygon", { points: `${x},${y} ${fromX + acrossX},${fromY + acrossY} ${fromX - acrossX},${fromY - acrossY}` });
}

function middle(curve) {
  const segments = (curve.length - 1) / 3;
  if (segments % 2 === 0) return curve[(segments / 2) * 3];
  const [a, b, c, d] = curve.slice(((segments - 1) / 2) * 3);
  return [0, 1].map((axis) => (a[axis] + 3 * b[axis] + 3 * c[axis] + d[axis]) / 8);
}

function drawLink({ source, target, data, control, shape, curve, tip }, boxes) {
  const [x, y] = middle(curve);
  return svg(
    "g",
    { class: data ? "link" : "link control", "data-source": boxes[source].id, "data-target": boxes[target].id },
    svg("title", {}, [data && count(data, "tensor"), control && count(control, "control edge")].filter(Boolean).join(", ")),
    svg("path", { d: `M${curve[0]}C${curve.slice(1).join(" ")}`, "stroke-width": Math.min(1 + Math.log2(data || 1) / 3, 2.5) }),
    arrowHead(curve.at(-1), tip),
    /[\d,]/.test(shape ?? "") && svg("text", { x, y }, shape.slice(1, -1).replaceAll(", ", "×")),
  );
}

function drawLevel({ boxes, links }, origin, drawing) {
  return [links.map((link) => drawLink(link, boxes)), boxes.map((box) => drawBox(box, origin, drawing))];
}

/** Returns the elements, and each box's centre and size in the coordinates of the whole graph. A `pinned` scope can't be closed. */
export function drawGraph(layout, pinned) {
  const places = new Map([["", { x: layout.width / 2, y: layout.height / 2, width: layout.width, height: layout.height }]]);
  return { elements: drawLevel(layout, { x: 0, y: 0 }, { places, pinned }), places };
}
