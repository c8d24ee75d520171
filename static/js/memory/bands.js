// The bands of the chart, and their colours. On Alive a colour always means a band: in the chart, treemap and tables.
/** @import { LiveBlock, MemoryStack } from "#api" */

/** @typedef {ReturnType<typeof createBands>} Bands */

const EARLIER = "(allocated before the profile)";
const OTHER_LAYERS = "(other layers)";
const UNUSED = "(unused in XLA's block)";
/** These are light enough to carry dark text. The bands that are no layer are grey, and unused room is see-through. */
const LAYER_COLOURS = ["#8ab4f8", "#f6b26b", "#7fd1b0", "#e8a0d8", "#e3cf62", "#b9a6f2", "#f58f8f", "#aad17a"];
const GREYS = { [EARLIER]: "#9aa3b2", [OTHER_LAYERS]: "#c3c9d4", [UNUSED]: "#9aa3b240" };

/**
 * A band's name without the scopes that all of the bands share.
 * @param {string} name
 * @param {string[]} names
 */
function shortName(name, names) {
  if (name.startsWith("(")) return name.replace("allocated before the profile", "from before");
  const paths = names.filter((other) => !other.startsWith("(")).map((other) => other.split("/"));
  const parts = name.split("/");
  /** @type {(part: string, depth: number) => boolean} */
  const isSharedScope = (part, depth) => paths.every((path) => path[depth] === part && path.length > depth + 1);
  return parts.slice(parts.findIndex((part, depth) => !isSharedScope(part, depth))).join("/");
}

/** @param {MemoryStack["bands"]} members The layers in each band. */
export function createBands(members) {
  const named = Object.keys(members);
  const colours = new Map(Object.entries(GREYS));
  named.forEach((name, position) => colours.set(name, LAYER_COLOURS[position]));
  const bandOfLayer = new Map(named.flatMap((name) => members[name].map((layer) => [layer, name])));
  return {
    /** From the bottom of the chart up. */
    names: [EARLIER, ...named, OTHER_LAYERS, UNUSED],
    /** @param {string} name */
    colourOf: (name) => colours.get(name) ?? GREYS[OTHER_LAYERS],
    /** @param {string} name */
    shortName: (name) => shortName(name, named),
    /** @param {Pick<LiveBlock, "kind" | "layer">} block */
    bandOf({ kind, layer }) {
      if (kind === "earlier") return EARLIER;
      return kind === "unused" ? UNUSED : (bandOfLayer.get(layer) ?? OTHER_LAYERS);
    },
  };
}
