// Checkpoints: the variables of one, and the values of the chosen variable.
import { get, whenChanged } from "../core/api.js";
import { el, setChildren } from "../core/dom.js";
import { bytes, date, integer, shape } from "../core/format.js";
import { sourceOf } from "../core/live.js";
import * as url from "../core/url.js";
import { picker, searchBox } from "../widgets/controls.js";
import { figures, notices } from "../widgets/notices.js";
import { barColumn, createTable, nameColumn, numberColumn, textColumn } from "../widgets/table.js";
import { createTensorDetails } from "./tensor.js";

const COLUMNS = [
  nameColumn("Variable", "name"),
  textColumn("Shape", "shapeText", { widthGrow: 2, minWidth: 100 }),
  textColumn("Type", "dtype", { width: 84 }),
  numberColumn("Values", "elements", integer, { width: 100, responsive: 3 }),
  barColumn("Size", "size_bytes", bytes, { responsive: 2 }),
];

export function createView(root, lifetime) {
  let [source, listing, rows, filtered] = [null, null, [], null];
  const checkpoints = picker("Checkpoint", (checkpoint) => url.set({ checkpoint }));
  const [filter, totals, problems] = [searchBox("Filter variables", "filter"), el("div", { class: "figures" }), el("div")];
  setChildren(root, el("div", { class: "toolbar" }, checkpoints.element, filter.element), problems, totals);
  const onChoose = (row) => url.set({ node: row.key, index: null });
  const show = createTable(root, lifetime, { key: "key", placeholder: "No variable matches.", onChoose });
  const showTensor = createTensorDetails(lifetime);

  const load = whenChanged(lifetime, async (names, signal) => {
    const { version } = source;
    listing = { ...(await get("checkpoint", names, signal)), names, version };
    const largest = listing.tensors.reduce((most, tensor) => Math.max(most, tensor.size_bytes), 1);
    for (const tensor of listing.tensors) Object.assign(tensor, { shapeText: shape(tensor.shape), share: tensor.size_bytes / largest });
    filtered = null;
    setChildren(problems, notices(listing.problems));
    setChildren(totals, figures([[integer(listing.tensors.length), "variables"], [integer(listing.elements), "values"], [bytes(listing.size_bytes), "on disk"]]));
    draw();
  }, { essential: true });

  function draw() {
    if (!listing) return;
    const [wanted, node] = [filter.update(), url.get("node")];
    if (filtered !== (filtered = wanted)) rows = listing.tensors.filter((tensor) => `${tensor.name}\n${tensor.key}`.toLowerCase().includes(wanted));
    const tensor = listing.tensors.find(({ key }) => key === node) ?? listing.tensors.find(({ name }) => name === node);
    show({ columns: COLUMNS, rows, sortBy: "name", selected: tensor?.key ?? null });
    showTensor(tensor && { ...listing.names, key: tensor.key }, listing.version);
  }

  return {
    update(run) {
      source = sourceOf(run, "checkpoints", url.get("checkpoint"));
      const options = run.checkpoints.toReversed().filter((other) => !other.default).map(({ name }) => [name, name]);
      const current = sourceOf(run, "checkpoints", null).name;
      checkpoints.update([[current, `${current} (current)`], ...options], source.name);
      checkpoints.element.title = source.time ? `Written ${date(source.time)}` : "";
      load({ run: run.name, checkpoint: source.name }, source.version);
      draw();
    },
  };
}
