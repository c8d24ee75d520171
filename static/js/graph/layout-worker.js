// Runs Graphviz off the main thread. It gets only sizes and numbers: no name from a user's file goes into DOT.
import { instance } from "../../vendor/viz/viz.js";

const POINTS_PER_INCH = 72;
/** Past this many links, curves and careful ordering cost seconds and add little. */
const MANY_LINKS = 400;
const graphviz = instance();
const numbers = (text) => text.split(",").map(Number);

function layOut(viz, { boxes, links }) {
  const hurry = links.length > MANY_LINKS ? "splines=line; nslimit=2; nslimit1=2; mclimit=0.2;" : "";
  const dot = [
    `digraph { nodesep=0.22; ranksep=0.42; pack=18; packmode="array_t"; ${hurry}`,
    'node [label="", fixedsize=true]; edge [arrowsize=0.7];',
    ...boxes.map(({ width, height, round }, id) => `${id} [shape=${round ? "ellipse" : "box"}, width=${width / POINTS_PER_INCH}, height=${height / POINTS_PER_INCH}];`),
    ...links.map(({ source, target, weight }, id) => `${source} -> ${target} [id=${id}, weight=${weight}];`),
    "}",
  ];
  const result = JSON.parse(viz.renderString(dot.join("\n"), { format: "json0" }));
  const [left, bottom, right, top] = numbers(result.bb);
  const flip = ([x, y]) => [x - left, top - y]; // Graphviz's y axis points up.
  const centres = [];
  for (const node of result.objects) if (node.pos) centres[Number(node.name)] = flip(numbers(node.pos));
  const routes = [];
  for (const edge of result.edges ?? []) {
    if (!edge.pos) continue;
    const [tip, ...curve] = edge.pos.replace(/^e,/, "").split(/\s+/).map((point) => flip(numbers(point)));
    routes[Number(edge.id)] = { tip, curve };
  }
  return { width: right - left, height: top - bottom, centres, routes };
}

self.onmessage = async ({ data }) => {
  try {
    self.postMessage({ id: data.id, layout: layOut(await graphviz, data) });
  } catch (error) {
    self.postMessage({ id: data.id, error: String(error) });
  }
};
