// The part of a random walk that runs in the page: what can be done there, what is seen, and when it has come to rest.
// walks.py adds it to every page before the page's own scripts.
(() => {
  /** A timer that is longer than this is not waited for. */
  const LONGEST_PAUSE_MS = 10_000;
  /** These outlast the frames in which a page brings back its scroll positions. */
  const CALM_FRAMES = 15;
  const POLL_MS = 30;
  /** The kinds of control, as selectors. Downloads and links that leave the dashboard change no state. */
  const CONTROLS = {
    link: "a[href^='./']:not([download], [target])",
    button: "button:enabled, [role=button], summary, input[type=checkbox]",
    row: ".tabulator-row, [data-line]",
    heading: ".tabulator-sortable",
    picker: "select",
    box: "input:is([type=search], [type=text], [type=number], :not([type]))",
    slider: "input[type=range]",
    drawing: "canvas, svg, .plot",
  };
  /** What is never drawn, tooltips, and the marks that runs get in their list once they have been checked. */
  const NOT_COMPARED = "defs, title, option, .hoverlayer, .tabulator-tooltip, #runs .severity-mark";
  /** Where in a control to try to reach it, as shares of its width and height. */
  const SPOTS = [0.5, 0.1, 0.9].flatMap((x) => [0.5, 0.1, 0.9].map((y) => [x, y]));
  const SMALLEST_DRAWING = 24;

  const timers = new Set();
  let requests = 0;
  let hasRuns = false;
  const { setTimeout, clearTimeout, fetch, EventSource } = window;

  window.EventSource = class extends EventSource {
    constructor(address) {
      super(address);
      this.addEventListener("message", () => (hasRuns = true));
    }
  };

  window.setTimeout = (action, delay = 0, ...values) => {
    const timer = setTimeout(() => {
      timers.delete(timer);
      action(...values);
    }, delay);
    if (delay <= LONGEST_PAUSE_MS) timers.add(timer);
    return timer;
  };
  window.clearTimeout = (timer) => {
    timers.delete(timer);
    clearTimeout(timer);
  };
  window.fetch = async (...request) => {
    requests += 1;
    try {
      const response = await fetch(...request);
      await response.clone().blob();
      return response;
    } finally {
      requests -= 1;
    }
  };

  function isAtRest() {
    const isMoving = document.getAnimations().some((animation) => animation instanceof CSSTransition);
    return hasRuns && !isMoving && !timers.size && !requests && !document.body.hasAttribute("aria-busy");
  }

  async function rest() {
    const deadline = performance.now() + 60_000;
    for (let calm = 0; calm < CALM_FRAMES; calm = isAtRest() ? calm + 1 : 0) {
      if (performance.now() > deadline) throw new Error(`${location.href} never comes to rest`);
      // Frames cost the browser much more than timers do.
      await new Promise((resolve) => (calm > 0 ? requestAnimationFrame(resolve) : setTimeout(resolve, POLL_MS)));
    }
  }

  function overlap(a, b) {
    const [left, top] = [Math.max(a.left, b.left), Math.max(a.top, b.top)];
    return new DOMRect(left, top, Math.min(a.right, b.right) - left, Math.min(a.bottom, b.bottom) - top);
  }

  /** Yields each element that is on screen, with its style, its box, and the part of that which isn't cut off. */
  function* onScreen(element = document.body, clip = new DOMRect(0, 0, innerWidth, innerHeight)) {
    const style = getComputedStyle(element);
    if (style.display === "none" || style.opacity === "0" || element.matches(NOT_COMPARED)) return;
    const box = element.getBoundingClientRect();
    const part = overlap(box, clip);
    const isSeen = part.width >= 0 && part.height >= 0 && part.width + part.height > 0;
    if (isSeen && element.checkVisibility({ visibilityProperty: true })) yield { element, style, box, part };
    const cuts = style.overflow !== "visible" && style.display !== "contents";
    if (cuts && !isSeen) return;
    for (const child of element.children) yield* onScreen(child, cuts ? part : clip);
  }

  function hashOfPixels(canvas) {
    if (!canvas.width || !canvas.height) return 0;
    const copy = new OffscreenCanvas(canvas.width, canvas.height).getContext("2d");
    copy.drawImage(canvas, 0, 0);
    const pixels = new Int32Array(copy.getImageData(0, 0, canvas.width, canvas.height).data.buffer);
    return pixels.reduce((hash, pixel) => (Math.imul(hash, 31) + pixel) | 0, 0);
  }

  /** What an element itself says. A `time` is left out, since "2 min ago" ages, and a `rect` shows no text. */
  function contentOf(element) {
    if (element.matches("canvas")) return `pixels ${hashOfPixels(element)}`;
    if (element.matches("input[type=checkbox]")) return `ticked: ${element.checked}`;
    if (element.matches("input, select, textarea")) return `value: ${element.value}`;
    if (element.matches("time, rect")) return "";
    const texts = [...element.childNodes].filter((node) => node instanceof Text);
    return texts.map((text) => text.data.trim()).join("");
  }

  /** The colours that an element paints itself with, which is how a selection shows. */
  function paintOf(element, style) {
    if (element instanceof SVGGeometryElement) return `${style.fill} ${style.stroke} ${style.strokeWidth}`;
    const background = style.backgroundColor === "rgba(0, 0, 0, 0)" ? "" : style.backgroundColor;
    const shadow = style.boxShadow === "none" ? "" : style.boxShadow;
    return [background, shadow, style.opacity === "1" ? "" : `opacity ${style.opacity}`].join(" ").trim();
  }

  const nameOf = (element) => [element.localName, ...[...element.classList].slice(0, 1)].join(".");

  /** All that is seen: for each thing a description, and its left, top, right and bottom. */
  function picture() {
    const things = [];
    for (const { element, style, part } of onScreen()) {
      const appearance = `${contentOf(element)} ${paintOf(element, style)}`.trim();
      if (!appearance || Math.min(part.width, part.height) < 1) continue;
      const edges = [part.left, part.top, part.right, part.bottom].map(Math.round);
      things.push([`${nameOf(element)} ${appearance}`, edges]);
    }
    return things;
  }

  /** A point at which the mouse reaches an element, unless something covers it. */
  function pointIn(element, { left, top, width, height }) {
    const points = SPOTS.map(([x, y]) => [left + x * width, top + y * height]);
    return points.find((point) => element.contains(document.elementFromPoint(...point)));
  }

  function kindsOf({ element, style, box }) {
    const kinds = Object.keys(CONTROLS).filter((kind) => element.matches(CONTROLS[kind]));
    if (kinds.includes("drawing") && Math.min(box.width, box.height) < SMALLEST_DRAWING) return [];
    const beginsPointer = style.cursor === "pointer" && getComputedStyle(element.parentElement).cursor !== "pointer";
    if (!kinds.length && beginsPointer && !element.matches("a, label")) kinds.push("clickable");
    if (/auto|scroll/.test(style.overflowY) && element.scrollHeight > element.clientHeight) kinds.push("scroller");
    return kinds;
  }

  /** What the user can act on in the view, the details and the run list. */
  function controls() {
    const found = [];
    for (const seen of onScreen()) {
      const { element, part } = seen;
      const area = element.closest(".menu, #view, #details, #runs");
      const kinds = area ? kindsOf(seen) : [];
      const point = kinds.length > 0 && pointIn(element, part);
      if (!point) continue;
      const label = element.ariaLabel ?? element.textContent.trim().slice(0, 60);
      const control = {
        name: `${nameOf(element)} “${label}”`,
        point,
        box: [part.left, part.top, part.width, part.height],
        options: [...(element.options ?? [])].map((option) => option.value),
        leaves: element instanceof HTMLAnchorElement && element.pathname !== location.pathname,
        area: area.id || "menu",
      };
      found.push(...kinds.map((kind) => ({ ...control, kind })));
    }
    return found;
  }

  /** Waits for the page to rest, and tells where it is in the history and what it shows. */
  async function look() {
    if (!document.querySelector(".menu")) document.activeElement.blur();
    await rest();
    return { href: location.href, state: history.state, entry: navigation.currentEntry.index, picture: picture() };
  }

  window.walk = { rest, look, controls };
})();
