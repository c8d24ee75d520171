// The details of what is selected: a training's status, metrics and settings, and what each of its runs holds.
/** @import { Experiment, ListedGraph, ListedSource, LiveRun, Metric } from "#api" */
/** @import { Training } from "../core/live.js" */
import { el } from "../core/dom.js";
import { count, date, integer, value } from "../core/format.js";
import { lastWriteOf, runLabel } from "../core/live.js";
import { pluginPage, tensorBoardLink } from "../core/tensorboard.js";
import * as url from "../core/url.js";
import { facts, hideDetails, section, showDetails } from "../shell/details.js";
import { homes, pages } from "../shell/pages.js";
import { notices } from "../widgets/notices.js";
import { describeBest, drawStatus, settingText } from "./columns.js";

const LISTED_SOURCES = 12;
/** The server counts the summaries that name no plugin under this name. */
const NO_PLUGIN = "no plugin";

/**
 * A chip for data that only TensorBoard shows, which links there if it can.
 * @param {LiveRun} run
 * @param {string} plugin
 */
function drawPluginChip(run, plugin) {
  const plain = el("span", { class: "chip" }, plugin);
  if (plugin === NO_PLUGIN) return plain;
  return tensorBoardLink(pluginPage(run, plugin), { class: "chip" }, `${plugin} ↗`) ?? plain;
}

/**
 * Chips for a run's bad news, and for what only TensorBoard shows of it.
 * @param {LiveRun} run
 */
function drawChips(run) {
  const alarms = pages.flatMap((page) => {
    const alarm = page.alarm?.(run);
    return alarm
      ? el("a", { class: "chip bad", href: url.runLink(page.path, run.name, alarm.changes) }, alarm.text)
      : [];
  });
  const chips = [...alarms, ...Object.keys(run.plugins).map((plugin) => drawPluginChip(run, plugin))];
  return chips.length > 0 && el("p", { class: "row" }, chips);
}

/**
 * @param {ListedSource | ListedGraph} source
 * @param {string} href
 */
function drawSource(source, href) {
  const nodes = "nodes" in source ? source.nodes : null;
  const size = nodes ? el("span", { class: "muted" }, ` ${count(nodes, "node")}`) : null;
  return el("li", {}, el("a", { href }, source.name), size);
}

/**
 * A section for each kind of source that the run has, with the newest first.
 * @param {LiveRun} run
 */
function drawSources(run) {
  return homes().map(({ kind, path, parameter }) => {
    const sources = run[kind];
    if (!sources.length) return null;
    const newest = sources.slice(-LISTED_SOURCES).reverse();
    const items = newest.map((source) => drawSource(source, url.runLink(path, run.name, { [parameter]: source.name })));
    const older = sources.length - newest.length;
    const more = older > 0 && el("li", {}, el("a", { href: url.runLink(path, run.name) }, `${integer(older)} older…`));
    return section(kind, el("ul", {}, items, more));
  });
}

/**
 * @param {LiveRun} run
 * @param {string} selected The name in the panel's heading.
 */
function drawRun(run, selected) {
  const tags = Object.entries(run.scalars).map(([tag, points]) => [
    el("a", { href: url.runLink(url.OVERVIEW, selected, { tag }) }, tag),
    count(points, "point"),
  ]);
  return [
    run.name !== selected && el("p", { class: "member-heading" }, run.name),
    drawChips(run),
    drawSources(run),
    tags.length > 0 && section("Scalars", facts(tags)),
  ];
}

/** @param {[string, Metric]} entry */
const drawMetric = ([name, metric]) => [
  name,
  [value(metric.last), el("div", { class: "muted" }, describeBest(metric))],
];

/** @param {Experiment} experiment */
function drawExperiment(experiment) {
  const metrics = Object.entries(experiment.metrics).map(drawMetric);
  const settings = Object.entries(experiment.config).map(([name, setting]) => [name, settingText(setting)]);
  return [
    el("p", {}, drawStatus(experiment), el("br"), el("span", { class: "muted" }, experiment.status_reason)),
    metrics.length > 0 && section("Last values", facts(metrics)),
    settings.length > 0 && section("Settings", facts(settings)),
  ];
}

/**
 * @param {Training} selected
 * @param {Experiment | undefined} experiment
 */
function show(selected, experiment) {
  const { name, runs } = selected;
  const problems = runs.flatMap((run) => run.problems);
  const clears = { run: null, ...url.LEAVING_RUN };
  showDetails(
    { title: runLabel(name), subtitle: `Last wrote ${date(lastWriteOf(selected))}`, clears },
    problems.length > 0 && section("Problems", [...notices(problems).children]),
    experiment && drawExperiment(experiment),
    runs.map((run) => drawRun(run, name)),
  );
}

/**
 * Returns a function that shows the details, and draws them again only when they have changed.
 * @returns {(selected: Training | undefined, experiment: Experiment | undefined) => void}
 */
export function createRunDetails() {
  let shown = "";
  return (selected, experiment) => {
    const state = JSON.stringify([selected?.name, selected?.runs.map((run) => run.revision), experiment]);
    if (state === shown) return;
    shown = state;
    if (selected) show(selected, experiment);
    else hideDetails();
  };
}
