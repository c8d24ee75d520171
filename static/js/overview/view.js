// The Overview: a row for each training, what is wrong with them, and the scalar charts.
/** @import { CreateView } from "../shell/pages.js" */
import { setChildren } from "../core/dom.js";
import { live, runsNamed } from "../core/live.js";
import * as url from "../core/url.js";
import { chartedTrainings, listedTrainings } from "../shell/charted.js";
import { PLOTLY } from "../widgets/plot.js";
import { followExperiments } from "./experiments.js";
import { createFindings } from "./findings.js";
import { createRunDetails } from "./run-details.js";
import { createScalars } from "./scalars.js";
import { createTrainings } from "./trainings.js";

export const libraries = [PLOTLY];

/** The training that the URL names, or one of its runs as if that were a training. */
function selection() {
  const name = url.get("run");
  const runs = runsNamed(name);
  return name !== null && runs.length > 0 ? { name, runs } : undefined;
}

/** @type {CreateView} */
export function createView(root, lifetime) {
  const findings = createFindings(lifetime);
  const trainings = createTrainings(lifetime);
  const showDetails = createRunDetails();
  const scalars = createScalars(lifetime);
  const currentFacts = followExperiments(lifetime, update);
  setChildren(root, trainings.element, findings.element, scalars.elements);

  /** Among several trainings the first question is which, and for one alone it is what is wrong. */
  function putFirst() {
    const first = live.trainings.size > 1 ? trainings.element : findings.element;
    if (root.firstChild !== first) root.prepend(first);
  }

  function update() {
    const selected = selection();
    const listed = listedTrainings();
    const charted = chartedTrainings();
    const facts = currentFacts();
    putFirst();
    trainings.update(listed, charted, facts);
    findings.update(selected, listed); // They take the room that the table leaves.
    showDetails(selected, selected && facts.byName.get(selected.name));
    scalars.update([...charted.values()]);
  }

  addEventListener("resize", update, { signal: lifetime });
  return { update };
}
