// Lays out each open scope by itself, the innermost first: to its parent it is just a larger box.
import { ApiError } from "../core/api.js";
import { count } from "../core/format.js";
import { fontFamily } from "../core/theme.js";

export const TITLE_HEIGHT = 26;
export const PADDING = 14;
const LONGEST_LABEL = 34;
const ruler = document.createElement("canvas").getContext("2d");

export const isScope = (child) => child.kind === "scope" || child.kind === "section";

function shorten(text) {
  return text.length <= LONGEST_LABEL ? text : `${text.slice(0, LONGEST_LABEL / 2 - 1)}…${text.slice(-LONGEST_LABEL / 2)}`;
}

function textWidth(text, font) {
  ruler.font = `${font} ${fontFamily()}`;
  return Math.ceil(ruler.measureText(text).width);
}

/** A child's text and size when closed. An op shows its type only where its name doesn't already. */
function measure(child) {
  const label = shorten(child.label || "/");
  if (isScope(child)) {
    const note = count(child.nodes, "node");
    return { label, note, width: Math.max(textWidth(label, "600 12px"), textWidth(note, "10px")) + 36, height: 40 };
  }
  if (child.kind === "constant") return { label, width: Math.max(textWidth(label, "10px") + 4, 16), height: 26 };
  const note = child.label.replace(/_\d+$/, "") === child.op ? null : shorten(child.op);
  const width = Math.max(textWidth(label, "12px"), note ? textWidth(note, "10px") : 0);
  return { label, note, round: true, width: note ? width * 1.22 + 24 : width + 30, height: note ? 40 : 26 };
}

/** Returns a function that gives the layout of a graph with some scopes open. `fetchScope` gets a scope by id. */
export function createLayouter(lifetime) {
  const worker = new Worker(new URL("layout-worker.js", import.meta.url), { type: "module" });
  lifetime.addEventListener("abort", () => worker.terminate());
  const [waiting, known] = [new Map(), new Map()];
  let broken = null;
  const failure = (reason) => new ApiError(`The graph could not be laid out (${reason}). Close a scope, or reload.`);
  worker.onmessage = ({ data }) => (data.error ? waiting.get(data.id).reject(failure(data.error)) : waiting.get(data.id).resolve(data.layout));
  worker.onerror = () => {
    broken = failure("the layout engine did not start");
    waiting.forEach(({ reject }) => reject(broken));
  };

  /** Scopes of the same structure, as a network's layers often are, share one layout. */
  function place(job) {
    const key = JSON.stringify(job);
    if (broken) throw broken;
    if (!known.has(key)) {
      const id = known.size;
      known.set(key, new Promise((resolve, reject) => waiting.set(id, { resolve, reject })));
      worker.postMessage({ id, ...job });
    }
    return known.get(key);
  }

  return async function layOut(fetchScope, open, id = "") {
    const scope = await fetchScope(id);
    const boxes = await Promise.all(
      scope.children.map(async (child) => {
        const box = { ...child, ...measure(child) };
        if (!isScope(child) || !open.has(child.id)) return box;
        const inner = await layOut(fetchScope, open, child.id);
        return { ...box, inner, width: Math.max(inner.width + 2 * PADDING, box.width + 24), height: inner.height + TITLE_HEIGHT + 2 * PADDING };
      }),
    );
    const { width, height, centres, routes } = await place({
      boxes: boxes.map((box) => ({ width: box.width, height: box.height, round: box.round })),
      links: scope.links.map((link) => ({ source: link.source, target: link.target, weight: link.data ? 4 : 1 })),
    });
    return {
      width,
      height,
      boxes: boxes.map((box, index) => ({ ...box, x: centres[index][0], y: centres[index][1] })),
      links: scope.links.map((link, index) => ({ ...link, ...routes[index] })).filter((link) => link.curve),
    };
  };
}
