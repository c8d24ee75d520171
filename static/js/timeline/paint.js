// Paints the timeline from its scene, back to front. The lanes' names and the memory track are painted here.
/** @import { Heading, Lane } from "./rows.js" */
/** @import { Scene } from "./scene.js" */
/** @import { MemoryCurve } from "./tiles.js" */
import { bytes, count } from "../core/format.js";
import { colour } from "../core/theme.js";
import { boldFont, clearedContext, fitted, plainFont } from "./canvas.js";
import { clamp, GUTTER, NAME_X, RULER, xOf, yOf } from "./geometry.js";
import { paintGrid, paintPickedRange, paintRuler } from "./paint-ruler.js";
import { paintSelection, paintSlices } from "./paint-slices.js";
import { MEMORY_HEIGHT } from "./rows.js";

const NAME_WIDTH = GUTTER - NAME_X - 8;
const HEADING_X = 10;
/** The room that a lane's name takes, and that a second line below it adds. */
const NAME_HEIGHT = 24;
const LINE_HEIGHT = 16;
/** The memory curve leaves this much of its track free below it, and above its peak. */
const BELOW_MEMORY = 2;
const ABOVE_MEMORY = 6;

/**
 * Paints the line below a lane, and its name, which stays in sight for as long as the lane has room for it.
 * @param {CanvasRenderingContext2D} context
 * @param {Scene} scene
 * @param {Lane} lane
 */
function paintLane(context, scene, lane) {
  const top = yOf(scene, lane.top);
  const bottom = top + lane.height;
  context.fillStyle = colour("grid");
  context.fillRect(0, bottom - 1, scene.width, 1);

  const textHeight = lane.foldable ? NAME_HEIGHT + LINE_HEIGHT : NAME_HEIGHT;
  const nameY = Math.min(Math.max(top, RULER), bottom - textHeight) + NAME_HEIGHT / 2;
  const repeats = lane.role === "repeat";
  const name = repeats ? `${lane.name}, repeats others` : lane.name;
  context.fillStyle = colour(repeats ? "muted" : "text");
  if (lane.title) {
    context.font = boldFont();
    context.fillText(fitted(context, lane.title, NAME_WIDTH, "end"), HEADING_X, nameY);
    context.font = plainFont();
  } else {
    context.fillText(fitted(context, name, NAME_WIDTH, "start"), NAME_X, nameY);
  }
  if (!lane.foldable) return;
  const hiddenRows = lane.rows - lane.shownRows;
  context.fillStyle = colour("accent");
  context.fillText(hiddenRows > 0 ? `+ ${count(hiddenRows, "more row")}` : "− fewer rows", NAME_X, nameY + LINE_HEIGHT);
}

/**
 * @param {CanvasRenderingContext2D} context
 * @param {Scene} scene
 * @param {Heading} heading
 */
function paintHeading(context, scene, { title, top, height }) {
  const y = yOf(scene, top);
  context.fillStyle = colour("raised");
  context.fillRect(0, y, scene.width, height);
  context.fillStyle = colour("text");
  context.fillText(title, HEADING_X, y + height / 2);
}

/**
 * Paints the gutter with the lanes' names, and the devices' headings.
 * @param {CanvasRenderingContext2D} context
 * @param {Scene} scene
 */
function paintLanes(context, scene) {
  /** @param {Lane | Heading} box */
  const isOnScreen = ({ top, height }) => top + height > scene.scrollTop && top < scene.scrollTop + scene.height;
  context.fillStyle = colour("surface");
  context.fillRect(0, 0, GUTTER, scene.height);
  for (const lane of scene.layout.lanes.filter(isOnScreen)) paintLane(context, scene, lane);
  context.fillStyle = colour("line");
  context.fillRect(GUTTER - 1, 0, 1, scene.height);
  context.font = boldFont();
  for (const heading of scene.layout.headings.filter(isOnScreen)) paintHeading(context, scene, heading);
  context.font = plainFont();
}

/**
 * The outline of the memory in use, as stairs that stand on `bottom`.
 * @param {Scene} scene
 * @param {MemoryCurve} curve
 * @param {number} bottom
 * @param {number} peakBytes What the track's full height stands for.
 */
function memoryOutline(scene, curve, bottom, peakBytes) {
  const fullHeight = MEMORY_HEIGHT - BELOW_MEMORY - ABOVE_MEMORY;
  const stairs = curve.time_ns.map((time, index) => {
    const height = (Math.max(curve.bytes[index], 0) / peakBytes) * fullHeight;
    return `H${clamp(xOf(scene, time), 0, scene.width)}V${bottom - height}`;
  });
  const right = Math.min(xOf(scene, scene.endNs), scene.width);
  return new Path2D(`M0,${bottom}${stairs.join("")}H${right}V${bottom}`);
}

/**
 * @param {CanvasRenderingContext2D} context
 * @param {Scene} scene
 * @param {MemoryCurve} curve
 */
function paintMemory(context, scene, curve) {
  const bottom = yOf(scene, MEMORY_HEIGHT - BELOW_MEMORY);
  const peakBytes = Math.max(...curve.bytes, 1);
  const hasPoints = curve.time_ns.length > 0;
  if (hasPoints) {
    const outline = memoryOutline(scene, curve, bottom, peakBytes);
    context.fillStyle = colour("accent-soft");
    context.fill(outline);
    context.strokeStyle = colour("accent");
    context.lineWidth = 1;
    context.stroke(outline);
  }
  context.fillStyle = colour("surface");
  context.fillRect(0, bottom - MEMORY_HEIGHT, GUTTER - 1, MEMORY_HEIGHT + BELOW_MEMORY);
  const nameY = yOf(scene, (MEMORY_HEIGHT - BELOW_MEMORY - LINE_HEIGHT) / 2);
  context.fillStyle = colour("text");
  context.fillText(hasPoints ? `Memory, up to ${bytes(peakBytes)}` : "Memory", NAME_X, nameY);
  context.fillStyle = colour("muted");
  context.fillText(fitted(context, curve.allocator, NAME_WIDTH, "end"), NAME_X, nameY + LINE_HEIGHT);
}

/**
 * @param {HTMLCanvasElement} canvas
 * @param {Scene} scene
 */
export function paintTimeline(canvas, scene) {
  const context = clearedContext(canvas, scene.width, scene.height);
  paintGrid(context, scene);
  if (scene.tile) paintSlices(context, scene, scene.tile);
  paintLanes(context, scene);
  if (scene.selected) paintSelection(context, scene, scene.selected);
  if (scene.memory) paintMemory(context, scene, scene.memory);
  paintRuler(context, scene);
  if (scene.picked) paintPickedRange(context, scene, scene.picked);
}
