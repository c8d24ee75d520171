// Areas that show sizes, in groups. d3-hierarchy lays them out.
/** @import { HierarchyRectangularNode, TreemapLayout } from "d3-hierarchy" */
import { hierarchy, treemap, treemapSquarify } from "../../vendor/d3-hierarchy/d3-hierarchy.min.js";
import { el, setChildren } from "../core/dom.js";

/**
 * @typedef {object} Tile
 * @property {string} label What is written on it, if there is room.
 * @property {string} title What its tooltip says.
 * @property {number} size
 * @property {string} colour
 * @property {string} [note] What follows its size, if there is room.
 * @property {boolean} [isSeeThrough] Whether its colour is, so that its text needs the theme's colour.
 * @property {unknown} [group] Tiles of one group lie together.
 * @property {string | null} [href]
 * @property {boolean} [chosen]
 */
/** @typedef {{ tile?: Tile, children?: Branch[] }} Branch The whole map, a group, or a tile. */

/** The tiles of a group that are smaller than this, in square pixels, are drawn as one. */
const SMALLEST_AREA = 40;
/** A tile must be larger than this, in pixels, to show its label, its size below that, and its note. */
const ROOM_FOR_LABEL = { width: 44, height: 16 };
const ROOM_FOR_SIZE = { width: 54, height: 32 };
const ROOM_FOR_NOTE = { width: 140, height: 32 };

/** @param {Tile[]} tiles */
const totalSize = (tiles) => tiles.reduce((sum, tile) => sum + tile.size, 0);

/**
 * A group's tiles, with one in place of all those below `leastSize`.
 * @param {Tile[]} tiles
 * @param {number} leastSize
 * @returns {Tile[]}
 */
function mergeSmall(tiles, leastSize) {
  const large = tiles.filter((tile) => tile.size >= leastSize);
  const small = tiles.filter((tile) => tile.size < leastSize);
  const rest = {
    label: `${small.length} more`,
    title: `${small.length} smaller ones`,
    size: totalSize(small),
    colour: tiles[0].colour,
  };
  return [...large, rest].filter((tile) => tile.size > 0);
}

/**
 * Places the groups in a rectangle and the tiles in their groups, the largest first and as nearly square as can be.
 * @param {Tile[]} tiles
 * @param {number} width
 * @param {number} height
 */
function layOut(tiles, width, height) {
  const leastSize = (totalSize(tiles) * SMALLEST_AREA) / (width * height);
  const groups = [...Map.groupBy(tiles, (tile) => tile.group).values()];
  /** @type {Branch} */
  const whole = {
    children: groups.map((group) => ({ children: mergeSmall(group, leastSize).map((tile) => ({ tile })) })),
  };
  const root = hierarchy(whole)
    .sum(({ tile }) => tile?.size ?? 0)
    .sort((a, b) => (b.value ?? 0) - (a.value ?? 0));
  /** @type {TreemapLayout<Branch>} */
  const layout = treemap();
  return layout.tile(treemapSquarify.ratio(1)).size([width, height])(root).leaves();
}

/**
 * @param {HierarchyRectangularNode<Branch>} place
 * @param {(size: number) => string} format
 */
function drawTile({ data: { tile }, x0, y0, x1, y1 }, format) {
  if (!tile) return null; // A group, or the whole map, with nothing in it.
  const width = x1 - x0;
  const height = y1 - y0;
  const hasRoom = (/** @type {typeof ROOM_FOR_LABEL} */ room) => width > room.width && height > room.height;
  const attributes = {
    href: tile.href,
    title: `${tile.title}\n${format(tile.size)}`,
    tabindex: -1,
    "aria-current": tile.chosen && "true",
    style: `left:${x0}px;top:${y0}px;width:${width}px;height:${height}px;background:${tile.colour}`,
  };
  const label = hasRoom(ROOM_FOR_LABEL) && el("b", {}, el("bdi", {}, tile.label));
  const note = tile.note !== undefined && hasRoom(ROOM_FOR_NOTE) && ` ${tile.note}`;
  const size = hasRoom(ROOM_FOR_SIZE) && el("span", {}, format(tile.size), note);
  const element = el("a", attributes, label, size);
  if (tile.isSeeThrough) element.style.color = "var(--text)";
  return element;
}

/**
 * A treemap that fills its element, also after that is resized.
 * @param {AbortSignal} lifetime
 * @param {(size: number) => string} format Writes a size.
 */
export function createTreemap(lifetime, format) {
  const element = el("div", { class: "treemap", role: "group", "aria-label": "Treemap" });
  /** @type {Tile[]} */
  let tiles = [];

  function draw() {
    const { clientWidth: width, clientHeight: height } = element;
    const places = width > 0 && height > 0 ? layOut(tiles, width, height) : [];
    const drawn = places.map((place) => drawTile(place, format));
    setChildren(element, drawn);
  }

  const resizes = new ResizeObserver(draw);
  resizes.observe(element);
  lifetime.addEventListener("abort", () => resizes.disconnect());
  return {
    element,
    /** @param {Tile[]} current */
    update(current) {
      tiles = current;
      draw();
    },
  };
}
