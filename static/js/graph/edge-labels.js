// Finds room for the tensors' shapes beside the links, so that none is written over another or under a box.
/** @import { Layout, Link, Place, Point } from "./types.js" */
import { textWidth } from "./boxes.js";

/** This is the font that style.css gives the labels. */
const FONT = "9px";
const HEIGHT = 11;
/** The room between two labels side by side. */
const GAP = 4;
/** How far a label may be from its link. It takes the larger distance to clear one that runs aslant. */
const DISTANCES = [2, 13];
/** Where along a link its label may go, the best first. */
const SHARES = [0.5, 0.35, 0.65, 0.2, 0.8, 0.05, 0.95];
const POINTS_PER_SEGMENT = 3;
/** Where the links run is kept as squares of this size, and at most this many for a link. */
const CELL = 3;
const MOST_CELLS = 200;

/**
 * The shape "[32, 10]" as "32×10". A constant's shape, or one such as "[]", is left out.
 * @param {Link} link
 */
export function shapeText({ shape, from }) {
  if (!shape || !/[\d,]/.test(shape) || from.kind === "constant") return null;
  return shape.slice(1, -1).replaceAll(", ", "×");
}

/**
 * The point at a share of the way along a curve, if each of its segments counts the same.
 * @param {Point[]} curve
 * @param {number} share From 0 to less than 1.
 * @returns {Point}
 */
function pointOn(curve, share) {
  const position = (share * (curve.length - 1)) / POINTS_PER_SEGMENT;
  const [a, b, c, d] = curve.slice(Math.floor(position) * POINTS_PER_SEGMENT);
  const t = position % 1;
  const u = 1 - t;
  const [x, y] = [0, 1].map((axis) => u ** 3 * a[axis] + 3 * u * t * (u * b[axis] + t * c[axis]) + t ** 3 * d[axis]);
  return [x, y];
}

/** @type {(a: Place, b: Place) => boolean} */
const overlap = (a, b) =>
  Math.abs(a.y - b.y) < (a.height + b.height) / 2 && Math.abs(a.x - b.x) < (a.width + b.width) / 2;

/**
 * The places that a label could take, the best first: to the right of its link, and then to the left.
 * @param {string} text
 * @param {Point[]} curve
 * @returns {Place[]}
 */
function placesBeside(text, curve) {
  const width = textWidth(text, FONT) + GAP;
  const offsets = DISTANCES.flatMap((distance) => [distance + width / 2, -distance - width / 2]);
  return SHARES.flatMap((share) => {
    const [x, y] = pointOn(curve, share);
    return offsets.map((offset) => ({ x: x + offset, y, width, height: HEIGHT }));
  });
}

/** @type {(x: number, y: number) => string} */
const cellAt = (x, y) => `${Math.round(x / CELL)},${Math.round(y / CELL)}`;

/**
 * The squares that the links run through.
 * @param {Link[]} links
 */
function cellsOf(links) {
  const cells = new Set();
  for (const { route } of links) {
    if (!route) continue;
    const [startX, startY] = route.curve[0];
    const [tipX, tipY] = route.tip;
    const points = Math.min(Math.hypot(tipX - startX, tipY - startY), MOST_CELLS);
    for (let point = 0; point < points; point++) cells.add(cellAt(...pointOn(route.curve, point / points)));
    cells.add(cellAt(tipX, tipY - CELL));
  }
  return cells;
}

/**
 * Whether a link runs through a label's text.
 * @param {Place} label
 * @param {Set<string>} cells
 */
function isCrossed({ x, y, width }, cells) {
  for (let along = x - (width - GAP) / 2; along < x + (width - GAP) / 2; along += CELL) {
    if ([-CELL, 0, CELL].some((across) => cells.has(cellAt(along, y + across)))) return true;
  }
  return false;
}

/**
 * The centre of each label in a level, where no link runs. A link whose label finds no room has none.
 * @param {Layout} layout
 * @param {Point} corner Where the level's top left corner is in the whole picture.
 * @param {Place[]} taken The labels so far in the whole picture, since one may stick out of its level. It adds these.
 * @returns {Map<Link, Point>}
 */
export function placeLabels({ links, boxes, stubs }, [left, top], taken) {
  /** @type {(place: Place) => Place} */
  const inPicture = ({ x, y, width, height }) => ({ x: left + x, y: top + y, width, height });
  const obstacles = [...boxes, ...stubs];
  /** @param {Place} place */
  function isFree(place) {
    const wanted = inPicture(place);
    return !obstacles.some((box) => overlap(box, place)) && !taken.some((label) => overlap(label, wanted));
  }

  const centres = new Map();
  const cells = cellsOf(links.some(shapeText) ? links : []);
  for (const link of links) {
    const text = shapeText(link);
    const places = text && link.route ? placesBeside(text, link.route.curve) : [];
    const place = places.find((each) => !isCrossed(each, cells) && isFree(each));
    if (!place) continue;
    taken.push(inPicture(place));
    centres.set(link, [place.x, place.y]);
  }
  return centres;
}
