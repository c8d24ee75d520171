// The Graph: name scopes that open in place.
import { get, whenChanged } from "../core/api.js";
import { el, keepStart, loadScript, setChildren, svg } from "../core/dom.js";
import { count } from "../core/format.js";
import { sourceOf } from "../core/live.js";
import * as url from "../core/url.js";
import { hideDetails } from "../shell/details.js";
import { onKeys } from "../shell/keys.js";
import { picker } from "../widgets/controls.js";
import { createCamera } from "./camera.js";
import { drawGraph } from "./draw.js";
import { createFinder } from "./finder.js";
import { createLayouter, isScope } from "./layout.js";
import { showNode } from "./node-details.js";

const HINT = "Click a scope to open it, a node for its details. Drag to pan, scroll to zoom. Dashed arrows are control edges.";

export function createView(root, lifetime) {
  let run, source, camera;
  let [places, scopes, drawnVersion, toggled, selected, revealed] = [new Map(), new Map(), null, null, null, null];
  const scene = svg("g");
  const canvas = svg("svg", { class: "graph", role: "group", "aria-label": "Graph" }, scene);
  const layOut = createLayouter(lifetime);
  const graphs = picker("Graph", (graph) => url.set({ graph, open: null, view: null }));
  const fitAll = () => camera?.fit(places.get(""));
  const tools = [el("button", { class: "push", onclick: fitAll }, "Fit"), el("button", { onclick: closeAll }, "Close all")];
  setChildren(root, el("div", { class: "toolbar" }, graphs.element, createFinder(lifetime, () => source), tools), canvas, el("div", { class: "hint" }, keepStart(HINT)));

  function closeAll() {
    if (url.get("open") === null) fitAll();
    url.set({ open: null, node: null, view: null });
  }

  function activate(event) {
    const button = event.target.closest("[role=button]");
    if (!button || event.detail > 1) return; // The second click of a double click would land inside the opened scope.
    const { id } = button.dataset;
    if (!button.hasAttribute("aria-expanded")) return url.set({ node: id });
    const open = url.getAll("open");
    toggled = { id, focus: event.type === "keydown" };
    url.set({ open: open.includes(id) ? open.filter((other) => other !== id) : [...open, id] });
  }
  canvas.addEventListener("click", activate);
  canvas.addEventListener("keydown", (event) => (event.key === "Enter" || event.key === " ") && activate(event));
  canvas.addEventListener("focusin", (event) => event.target.matches("g:focus-visible") && !toggled && camera.reveal(places.get(event.target.dataset.id)));
  onKeys(
    {
      w: () => camera?.zoomBy(1.25), s: () => camera?.zoomBy(0.8), 0: fitAll,
      a: () => camera?.panBy(80, 0), d: () => camera?.panBy(-80, 0),
      ArrowLeft: () => camera?.panBy(80, 0), ArrowRight: () => camera?.panBy(-80, 0),
      ArrowUp: () => camera?.panBy(0, 80), ArrowDown: () => camera?.panBy(0, -80),
      f: () => camera?.fit(places.get(selected) ?? places.get("")),
    },
    lifetime,
  );

  function showSelection() {
    for (const button of scene.querySelectorAll("[role=button]")) button.classList.toggle("selected", button.dataset.id === selected);
    for (const link of scene.querySelectorAll(".link")) link.classList.toggle("lit", link.dataset.source === selected || link.dataset.target === selected);
    if (places.has(selected) && revealed !== selected) camera.reveal(places.get((revealed = selected)));
  }

  const draw = whenChanged(lifetime, async ({ version, open, ...names }, signal) => {
    function fetchScope(scope) {
      const key = `${version} ${scope}`;
      if (!scopes.has(key)) scopes.set(key, get("graph", { ...names, scope }, lifetime));
      scopes.get(key).catch(() => scopes.delete(key));
      return scopes.get(key);
    }
    const fresh = drawnVersion !== version;
    if (fresh) scopes = new Map();
    const [opened, pinned] = [new Set(open), new Set()];
    // A graph that is one box, as a Keras model is, says nothing until that box is open.
    for (let { children } = await fetchScope(""); children.length === 1 && isScope(children[0]); ) {
      opened.add(children[0].id);
      pinned.add(children[0].id);
      ({ children } = await fetchScope(children[0].id));
    }
    const [layout] = await Promise.all([layOut(fetchScope, opened), loadScript("static/vendor/d3-zoom/d3-zoom.js")]);
    if (signal.aborted) return;
    camera ??= createCamera(canvas, scene, lifetime);
    const [before, picture, view] = [places.get(toggled?.id), drawGraph(layout, pinned), url.getNumbers("view", 3)];
    places = picture.places;
    setChildren(scene, picture.elements);
    if (!fresh && before && places.has(toggled.id)) {
      camera.hold(before, places.get(toggled.id));
      if (toggled.focus) scene.querySelector(`[data-id="${CSS.escape(toggled.id)}"]`).focus({ preventScroll: true });
    } else if (view?.[2] > 0) camera.moveTo(...view);
    else camera.start(places.get(""));
    [drawnVersion, toggled] = [version, null];
    showSelection();
  }, { essential: true });

  const select = whenChanged(lifetime, async ({ node: name, run: runName, graph }, signal) => {
    const node = name === null ? null : await get("graph/node", { run: runName, graph, node: name, missing_ok: true }, signal);
    selected = node?.id ?? null;
    // A URL that already says where to look, as after a reload, is taken at its word.
    revealed = drawnVersion === null && url.get("view") !== null ? selected : null;
    if (node) showNode(run, name, node);
    else hideDetails();
    const open = url.getAll("open");
    if (node?.path?.some((scope) => !open.includes(scope))) url.adjust({ open: [...new Set([...open, ...node.path])] });
    else if (camera) showSelection();
  });

  return {
    update(current) {
      run = current;
      const { name, version } = sourceOf(run, "graphs", url.get("graph"));
      source = { run: run.name, graph: name };
      graphs.update(run.graphs.map((graph) => [graph.name, `${graph.name} (${count(graph.nodes, "node")})`]), name);
      draw({ ...source, version, open: url.getAll("open") });
      select({ ...source, version, node: url.get("node") });
    },
  };
}
