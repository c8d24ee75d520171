// Ops: where the time went.
import { get, whenChanged } from "../core/api.js";
import { el, setChildren, swatch } from "../core/dom.js";
import { integer, microseconds, percent } from "../core/format.js";
import { opColour } from "../core/theme.js";
import * as url from "../core/url.js";
import { createProfileChoice } from "../profile/choice.js";
import { facts, hideDetails, opLinks, showDetails } from "../shell/details.js";
import { searchBox } from "../widgets/controls.js";
import { figures } from "../widgets/notices.js";
import { barColumn, createTable, nameColumn, numberColumn, textColumn } from "../widgets/table.js";

export function createView(root, lifetime) {
  let [choice, table, rows, filtered] = [null, null, [], null];
  const [filter, totals] = [searchBox("Filter ops", "filter"), el("div", { class: "figures" })];
  const profile = createProfileChoice(lifetime, (chosen) => {
    choice = chosen;
    load({ ...choice.names, steps: choice.steps }, choice.version);
    draw();
  });
  setChildren(root, el("div", { class: "toolbar" }, profile.controls, filter.element), profile.problems, totals);
  const show = createTable(root, lifetime, { key: "name", placeholder: "No op matches.", onChoose: (row) => url.set({ node: row.name }) });

  const load = whenChanged(lifetime, async (wanted, signal) => {
    table = await get("ops", wanted, signal);
    const device = table.kernel_us + table.copy_us;
    for (const op of table.ops) op.share = device ? op.device_us / device : op.host_us / (table.host_us || 1);
    filtered = null;
    setChildren(totals, figures([
      device > 0 && [microseconds(table.kernel_us), "in kernels"],
      device > 0 && [microseconds(table.copy_us), "in copies"],
      [microseconds(table.host_us), "on the host, summed over threads"],
      [integer(table.ops.length), "ops"],
    ]));
    draw();
  }, { essential: true });

  function draw() {
    if (!table) return;
    const [wanted, node, onDevice] = [filter.update(), url.get("node"), table.kernel_us + table.copy_us > 0];
    if (filtered !== (filtered = wanted)) rows = table.ops.filter((op) => `${op.name}\n${op.type}`.toLowerCase().includes(wanted));
    const columns = [
      nameColumn("Op", "name", () => true),
      textColumn("Type", "type", { widthGrow: 2 }),
      numberColumn("Calls", "calls", integer),
      numberColumn("Host", "host_us", microseconds),
      onDevice && numberColumn("Device", "device_us", microseconds),
      barColumn("Share", "share"),
    ];
    show({ columns: columns.filter(Boolean), rows, sortBy: "-share", selected: node });
    const op = table.ops.find(({ name }) => name === node);
    if (!op) return hideDetails();
    showDetails(
      { title: op.name, subtitle: [swatch(opColour(op.name)), op.type], clears: ["node"] },
      opLinks(choice.run, op.name),
      facts([["Calls", integer(op.calls)], ["Host", microseconds(op.host_us)], onDevice && ["Device", microseconds(op.device_us)], ["Share", percent(op.share)]]),
    );
  }

  return { update: profile.update };
}
