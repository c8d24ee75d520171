// The drawing area: the picture, its camera and minimap, and the pointer and keys that act on them.
/** @import { Camera } from "./camera.js" */
/** @import { DrawnBox, Layout, Picture } from "./types.js" */
import { loadScript } from "../core/api.js";
import { el, setChildren, svg } from "../core/dom.js";
import * as url from "../core/url.js";
import { onKeys } from "../shell/keys.js";
import { createCamera } from "./camera.js";
import { drawGraph } from "./draw.js";
import { createMinimap } from "./minimap.js";

/** What one press of a key does. */
const ZOOM_STEP = 1.25;
const PAN_PIXELS = 80;

/**
 * @typedef {object} BoxActions
 * @property {(box: DrawnBox, event: MouseEvent | KeyboardEvent) => void} onActivate For a click, Enter or Space.
 * @property {(box: DrawnBox, event: MouseEvent) => void} onMenu For a right-click.
 */

/** Loads the library that the camera needs. A stage can show nothing before that. */
export const loadZoomLibrary = () => loadScript("static/vendor/d3-zoom/d3-zoom.js");

export class Stage {
  /** The group that holds the picture's elements. */
  scene = svg("g");
  /** @type {Picture | null} */
  picture = null;
  #canvas = svg("svg", { class: "graph", role: "group", "aria-label": "Graph" }, this.scene);
  #minimap = createMinimap((x, y) => this.#camera?.centreOn(x, y));
  element = el("div", { class: "stage" }, this.#canvas, this.#minimap.element);
  /** @type {Camera | null} */
  #camera = null;
  /**
   * If the camera chose the view of this picture: the width and view at that time.
   * @type {{ width: number, transform: string | null } | null}
   */
  #firstView = null;
  /** @type {string | undefined} A box that the camera's own choice of view must show. */
  #focusId;
  #lifetime;

  /**
   * @param {AbortSignal} lifetime
   * @param {BoxActions} actions
   */
  constructor(lifetime, actions) {
    this.#lifetime = lifetime;
    const resizes = new ResizeObserver(() => this.#drawMinimap());
    resizes.observe(this.#canvas);
    lifetime.addEventListener("abort", () => resizes.disconnect());
    this.#listenToBoxes(actions);
    this.#listenToKeys();
  }

  /**
   * The drawn box that has an id, if there is one.
   * @param {string | null | undefined} id
   */
  box(id) {
    return id == null ? undefined : this.picture?.boxes.get(id);
  }

  /**
   * Replaces the picture. The view keeps the held box in place, unless the URL has asked for another view meanwhile.
   * @param {Layout} layout
   * @param {string | undefined} heldId A box that must stay where it is on screen.
   * @param {string | undefined} focusId A box that the camera's choice must show.
   */
  show(layout, heldId, focusId) {
    this.#camera ??= createCamera(this.#canvas, this.scene, this.#lifetime, () => this.#drawMinimap());
    const before = this.box(heldId);
    const hadFocus = before?.element === document.activeElement;
    const { picture, elements } = drawGraph(layout);
    this.picture = picture;
    setChildren(this.scene, elements);

    const after = this.box(heldId);
    this.#firstView = null;
    this.#focusId = focusId;
    const change = this.#camera.followUrl();
    if (change === "same" && before && after) this.#camera.hold(before.place, after.place);
    else if (change === "removed" || url.get("view") === null) this.#chooseFirstView();
    this.#drawMinimap();
    if (hadFocus) after?.element.focus({ preventScroll: true });
  }

  /** Takes the view from the URL, if that has changed while the picture has not. */
  followUrl() {
    const change = this.#camera?.followUrl();
    if (change === "moved") this.#firstView = null;
    if (change === "removed") this.#chooseFirstView();
  }

  /**
   * Makes a box fill the view, or without one, the whole picture.
   * @param {DrawnBox} [box]
   */
  fit(box) {
    if (this.picture) this.#camera?.fit(box?.place ?? this.picture.whole);
  }

  /**
   * Brings a box into view, unless it can already be seen and read.
   * @param {DrawnBox | undefined} box
   */
  reveal(box) {
    if (box) this.#camera?.reveal(box.place);
  }

  /** Fits the first view to the room that a panel has left it, unless the view was moved since. */
  refit() {
    const first = this.#firstView;
    if (!first || first.transform !== this.scene.getAttribute("transform")) return;
    if (first.width !== this.#canvas.clientWidth) this.#chooseFirstView();
  }

  #chooseFirstView() {
    if (this.picture) this.#camera?.start(this.picture.whole, this.box(this.#focusId)?.place);
    this.#firstView = { width: this.#canvas.clientWidth, transform: this.scene.getAttribute("transform") };
  }

  #drawMinimap() {
    if (this.picture && this.#camera) this.#minimap.draw(this.picture, this.#camera.seen());
  }

  /** @param {Event} event */
  #boxAt(event) {
    return this.box(attributeAt(event, "data-id"));
  }

  /** @param {BoxActions} actions */
  #listenToBoxes({ onActivate, onMenu }) {
    this.#canvas.addEventListener("click", (event) => {
      const stubId = attributeAt(event, "data-node");
      const box = this.#boxAt(event);
      // The second half of a double click would land inside the scope that the first has opened.
      const isRepeat = event.detail > 1;
      if (stubId !== null) url.set({ node: stubId.replace(/\/$/, "") });
      else if (box && !isRepeat) onActivate(box, event);
    });
    this.#canvas.addEventListener("keydown", (event) => {
      const box = this.#boxAt(event);
      if (box && (event.key === "Enter" || event.key === " ")) onActivate(box, event);
    });
    this.#canvas.addEventListener("contextmenu", (event) => {
      const box = this.#boxAt(event);
      if (!box) return;
      event.preventDefault();
      onMenu(box, event);
    });
    this.#canvas.addEventListener("keyup", (event) => {
      if (event.key === "Tab") this.reveal(this.#boxAt(event));
    });
  }

  #listenToKeys() {
    const lookLeft = () => this.#camera?.panBy(PAN_PIXELS, 0);
    const lookRight = () => this.#camera?.panBy(-PAN_PIXELS, 0);
    const keys = {
      w: () => this.#camera?.zoomBy(ZOOM_STEP),
      s: () => this.#camera?.zoomBy(1 / ZOOM_STEP),
      a: lookLeft,
      d: lookRight,
      ArrowLeft: lookLeft,
      ArrowRight: lookRight,
      ArrowUp: () => this.#camera?.panBy(0, PAN_PIXELS),
      ArrowDown: () => this.#camera?.panBy(0, -PAN_PIXELS),
      0: () => this.fit(),
      f: () => this.fit(this.box(this.scene.querySelector(".selected")?.getAttribute("data-id"))),
    };
    onKeys(keys, this.#lifetime);
  }
}

/**
 * An attribute of an event's target, or of the nearest element around it that has one.
 * @param {Event} event
 * @param {string} name
 */
function attributeAt({ target }, name) {
  const holder = target instanceof Element ? target.closest(`[${name}]`) : null;
  return holder?.getAttribute(name) ?? null;
}
