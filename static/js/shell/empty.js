// What a view shows when it has no data: why, where there is some, and the code that would record it.
/** @import { Problem } from "#api" */
/** @import { SourceKind } from "../core/live.js" */
/** @import { Page } from "./pages.js" */
import { el } from "../core/dom.js";
import { live, runsNamed } from "../core/live.js";
import * as url from "../core/url.js";
import { notices } from "../widgets/notices.js";
import { hasDataFor, homeOf } from "./pages.js";
import { CAPTURE_RECIPES } from "./recipes.js";

/**
 * Why there is nothing to show. It is plain data, so that the page is drawn again only when what it says has changed.
 * @typedef {object} Absence
 * @property {string} title
 * @property {string} reason
 * @property {SourceKind | "scalars"} [recipes] The kind of data whose recipes are shown.
 * @property {string[]} [others] Runs that do have something for this view.
 * @property {Problem[]} [problems]
 */

const LINKED_RUNS = 12;

/**
 * Says why a page has no data for the run in the URL.
 * @param {Page} page
 * @returns {Absence}
 */
export function describeAbsence(page) {
  const { needs } = page;
  const name = url.get("run");
  const run = runsNamed(name).at(0);
  const runs = [...live.runs.values()];
  const isLoading = run ? run.loading : runs.some((other) => other.loading);
  if (!live.scanned || isLoading) {
    return { title: "Reading the log directory…", reason: "This page fills in as data is found." };
  }
  if (!runs.length && live.activity) {
    const reason =
      "The demo trains small models, most of them with a fault to find. " +
      "Each run appears here as it trains, the first within seconds.";
    return { title: live.activity, reason };
  }
  // A page that needs nothing lacks data only when there is no run at all.
  if (!runs.length || !needs) {
    return { title: "No runs yet", reason: whyNoRuns(), recipes: needs ?? "scalars", problems: live.problems };
  }
  const withData = runs.filter((other) => hasDataFor(page, other));
  const others = withData.slice(0, LINKED_RUNS).map((other) => other.name);
  if (name !== null && !run) {
    return { title: `There is no run “${name}”`, reason: "It was moved or deleted, or has not started yet.", others };
  }
  const { lacking, whyLacking } = homeOf(needs);
  const title = run ? `Run “${name}” has no ${lacking}` : `This log directory has no ${lacking}`;
  return { title, reason: whyLacking, recipes: needs, others, problems: run?.problems };
}

function whyNoRuns() {
  if (!live.missing_roots.length) {
    return "Nothing in the log directory is a file that tfinspect reads. This page fills in as soon as one is written.";
  }
  const missing = live.missing_roots.join(", ");
  return `${missing} does not exist yet. This page fills in as soon as something is written there.`;
}

/**
 * The code that would record a kind of data.
 * @param {SourceKind | "scalars"} kind
 */
export function drawRecipes(kind) {
  const recipes = kind === "scalars" ? CAPTURE_RECIPES : homeOf(kind).recipes;
  return recipes.map(([title, code]) => [el("h2", {}, title), el("pre", {}, code)]);
}

/** @param {Absence} absence */
export function drawAbsence({ title, reason, recipes, others = [], problems = [] }) {
  const links = others.map((name) => el("a", { class: "button", href: url.runLink(url.view(), name) }, name));
  const message = el(
    "div",
    { class: "message" },
    el("h1", {}, title),
    el("p", {}, reason),
    links.length > 0 && el("p", { class: "row" }, "Look at ", links),
    recipes && drawRecipes(recipes),
  );
  return [notices(problems), message];
}
