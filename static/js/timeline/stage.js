// The stage: the timeline's canvas, the element that scrolls it, and its tooltip.
//
// The canvas is only as large as the screen, and stays in place. A spacer below it makes room to scroll through, and
// each scroll paints the canvas again. How far it is scrolled is kept in the URL's parameter `y`.
/** @import { Lane } from "./rows.js" */
/** @import { Scene } from "./scene.js" */
import { el, setChildren } from "../core/dom.js";
import * as url from "../core/url.js";
import { GUTTER, laneNameAt, RULER, sliceAt } from "./geometry.js";
import { deviceTitle, ROW_HEIGHT } from "./rows.js";
import { describeHover } from "./slice-details.js";

/** @typedef {ReturnType<typeof createStage>} Stage */

/** How far the tooltip is from the pointer, and at least from the window's edge. */
const TOOLTIP_OFFSET = { x: 14, y: 16 };
const TOOLTIP_MARGIN = 8;
const PAUSE_MS = 150;

/**
 * A lane's whole name, with its device's where that is one of many.
 * @param {Lane} lane
 */
const describeLane = (lane) => (lane.host || lane.title ? `${deviceTitle(lane)}: ${lane.name}` : lane.name);

/**
 * Puts the tooltip beside the pointer, and within the window.
 * @param {HTMLElement} tooltip
 * @param {PointerEvent} event
 */
function placeTooltip(tooltip, { clientX, clientY }) {
  tooltip.style.left = "0"; // Near the edge its text would wrap, and it would measure too narrow.
  const left = Math.min(clientX + TOOLTIP_OFFSET.x, innerWidth - tooltip.offsetWidth - TOOLTIP_MARGIN);
  tooltip.style.left = `${left}px`;
  const top = Math.min(clientY + TOOLTIP_OFFSET.y, innerHeight - tooltip.offsetHeight - TOOLTIP_MARGIN);
  tooltip.style.top = `${top}px`;
}

/**
 * @param {AbortSignal} lifetime
 * @param {Scene} scene The stage keeps its size and scroll position up to date.
 * @param {() => void} onFrame Paints the canvas. It is called at most once for each frame of the screen.
 */
export function createStage(lifetime, scene, onFrame) {
  const canvas = el("canvas", { "aria-hidden": "true" });
  const spacer = el("div");
  const attributes = {
    class: "timeline",
    role: "group",
    "aria-label": "Timeline",
    tabindex: 0,
    "data-scroll-in-url": true,
  };
  const scroller = el("div", attributes, canvas, spacer);
  const tooltip = el("div", { class: "tooltip", hidden: true });
  let isFrameRequested = false;
  /** @type {string | null} The URL's `y` as it was last written or followed. */
  let followed = null;
  /** @type {number | null} How far the URL's `y` could be followed, unless something else has scrolled since. */
  let reachedTop = null;

  scroller.addEventListener("scroll", redraw);
  scroller.addEventListener("scroll", url.writeAfterPause(lifetime, writeUrl, PAUSE_MS));
  const resizes = new ResizeObserver(redraw);
  resizes.observe(scroller);
  lifetime.addEventListener("abort", () => resizes.disconnect());

  function fitSpacer() {
    spacer.style.height = `${Math.max(scene.layout.height + RULER - scroller.clientHeight, 0)}px`;
  }

  function writeUrl() {
    if (scroller.scrollTop === reachedTop) return;
    reachedTop = null;
    const top = Math.round(scroller.scrollTop);
    followed = top > 0 ? String(top) : null;
    url.adjust({ y: followed });
  }

  /** Scrolls to where the URL says, if that was changed by other means, such as Back or a link. */
  function followUrl() {
    if (url.get("y") === followed) return;
    followed = url.get("y");
    fitSpacer();
    scrollAsInUrl();
  }

  function scrollAsInUrl() {
    scroller.scrollTop = Number(followed) || 0;
    reachedTop = scroller.scrollTop;
  }

  function drawFrame() {
    isFrameRequested = false;
    if (lifetime.aborted) return;
    scene.width = scroller.clientWidth;
    scene.height = scroller.clientHeight;
    if (scene.width <= GUTTER) return;
    fitSpacer();
    canvas.style.width = `${scene.width}px`;
    canvas.style.height = `${scene.height}px`;
    // There may be more room to scroll by now, as when the panel has opened and made the toolbar wrap.
    if (scroller.scrollTop === reachedTop) scrollAsInUrl();
    scene.scrollTop = scroller.scrollTop;
    onFrame();
  }

  /** Has the canvas painted again soon. */
  function redraw() {
    if (!isFrameRequested) requestAnimationFrame(drawFrame);
    isFrameRequested = true;
  }

  /**
   * Scrolls a row to a third of the way down the screen, unless it is on screen already.
   * @param {number} row
   */
  function scrollToRow(row) {
    const top = scene.layout.rowTops.get(row);
    if (top === undefined) return;
    fitSpacer(); // The layout may have grown since the last frame.
    const bottomOfScreen = scroller.scrollTop + scroller.clientHeight - RULER;
    const isOnScreen = top >= scroller.scrollTop && top + ROW_HEIGHT <= bottomOfScreen;
    if (!isOnScreen) scroller.scrollTop = top - scroller.clientHeight / 3;
  }

  /**
   * Shows the tooltip for the slice or the lane's name under the pointer. Null hides it.
   * @param {PointerEvent | null} event
   */
  function hover(event) {
    const hit = event && sliceAt(scene, event.offsetX, event.offsetY);
    const lane = event && laneNameAt(scene, event.offsetX, event.offsetY);
    canvas.style.cursor = hit || lane?.foldable ? "pointer" : "default";
    tooltip.hidden = !hit && !lane;
    if (!event || tooltip.hidden) return;
    setChildren(tooltip, hit ? describeHover(hit) : lane && describeLane(lane));
    placeTooltip(tooltip, event);
  }

  return { canvas, scroller, tooltip, redraw, followUrl, scrollToRow, hover };
}
