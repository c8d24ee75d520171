// A table of the tensors that match the page's filter, in the order of their `rank`.
import { createTable } from "../widgets/table.js";

export function createMatchingTable(root, lifetime, columns, options) {
  const show = createTable(root, lifetime, options);
  let [given, text, rows] = [null, null, []];
  return (all, { wanted, matches, selected }) => {
    // A new list makes the table start over, so the same one is kept while nothing changes.
    if (all !== given || wanted !== text) [given, text, rows] = [all, wanted, all.filter(matches)];
    show({ columns, rows, sortBy: "rank", selected: selected?.key ?? null });
  };
}
