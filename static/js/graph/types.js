// The types that the Graph page's modules share. This file has no code, and the browser never loads it.
//
// A level goes through three stages. The server sends a GraphLevel; layout.js gives its boxes sizes and positions,
// which makes a Layout; and draw.js makes the elements, which gives a Picture.
/** @import { GraphBox, GraphLink, GraphStub } from "#api" */
/** @import { Measure } from "../learning/tones.js" */

/** @typedef {[x: number, y: number]} Point */
/** @typedef {{ width: number, height: number }} Size */
/** @typedef {Size & { x: number, y: number }} Place A rectangle, of which `x` and `y` are the centre. */

/**
 * The graph that is shown. `version` changes whenever another is chosen, or its file changes.
 * @typedef {{ run: string, graph: string, version: string }} GraphSource
 */
/** @typedef {"structure" | "device" | "cluster" | "time" | "memory" | Measure} Colouring */
/** @typedef {"time" | "memory"} CostKind */

/**
 * What a closed box says, and its size. `note` is a second, smaller line, and a `round` box is an ellipse.
 * @typedef {Size & { text: string, note: string | null, round: boolean }} Look
 */

/**
 * What a layout engine is asked. A link's ends are positions among the boxes, and a heavy link is kept short.
 * @typedef {object} Job
 * @property {(Size & { round: boolean })[]} boxes
 * @property {{ source: number, target: number, weight: number }[]} links
 */
/**
 * The way that an arrow takes.
 * @typedef {object} Route
 * @property {Point[]} curve A start, and then three points for each cubic Bézier segment.
 * @property {Point} tip The point of the arrow's head, just past the curve's end.
 */
/** @typedef {Size & { centres: Point[], routes: Route[] }} Placement An engine's answer, in the job's order. */

/**
 * A box whose centre is given from the top left corner of its level. It has an `inner` layout if it is open.
 * @typedef {GraphBox & Look & Place & { isAside: boolean, inner: Layout | null }} Box
 */
/** @typedef {GraphStub & Look & Place & { kind: "stub", id: null, isAside: false }} Stub */
/**
 * `index` is a link's position in the server's `links`, which a stub's link is not in. One with an end that stands
 * aside has no `route`.
 * @typedef {GraphLink & { index: number | null, from: Box | Stub, to: Box | Stub, route: Route | null }} Link
 */
/**
 * A level, laid out. `divider` is the x of the line beyond which boxes stand aside, if any do.
 * @typedef {Size & { id: string, boxes: Box[], stubs: Stub[], links: Link[], divider: number | null }} Layout
 */

/**
 * A box with its element, the open box around it, and its place in the whole picture.
 * @typedef {Box & { element: SVGGElement, holder: DrawnBox | null, place: Place }} DrawnBox
 */
/** @typedef {Link & { element: SVGGElement | null }} DrawnLink */
/** @typedef {{ id: string, boxes: DrawnBox[], links: DrawnLink[] }} DrawnLevel */
/**
 * All that is drawn, with the levels and the boxes by their ids. `labels` are the places of the tensors' shapes.
 * @typedef {{ levels: Map<string, DrawnLevel>, boxes: Map<string, DrawnBox>, labels: Place[], whole: Place }} Picture
 */

export {};
