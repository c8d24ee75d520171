// A layer's time in both passes, for the details panel of any view. All views show this one, so they agree.
/** @import { LayerTime, LiveRun } from "#api" */
/** @import { GetParameters } from "#routes" */
import { ApiError, get, whenChanged } from "../core/api.js";
import { el, setChildren } from "../core/dom.js";
import { count, microseconds, percent } from "../core/format.js";
import * as url from "../core/url.js";
import { facts, section } from "../shell/details.js";
import { chosenProfile, chosenRange, profileVersion } from "./choice.js";

/** There is one panel, and so one box. While another layer's time loads it keeps its room, but shows nothing. */
const box = el("div", { class: "layer-time" });

/**
 * @param {LayerTime} layer
 * @param {string} node What was asked for. The layer is named if that is something else.
 */
function drawLayer(layer, node) {
  const { name, sublayers, basis, step_count: steps, total_us: totalUs } = layer;
  /** @type {(title: string, us: number) => string[] | null} */
  const part = (title, us) => (us > 0 ? [title, microseconds(us)] : null);
  // The Timeline's panel is about one call, whose own layer may be another.
  const needsName = name !== node || url.view() === "timeline";
  const list = facts([
    needsName && ["Layer", el("a", { href: url.here({ node: name, slice: null }) }, name)],
    [steps > 0 ? "A step" : "In all", `${microseconds(totalUs)} (${percent(layer.share)})`],
    part("Forward", layer.forward_us),
    part("Backward", layer.backward_us),
    sublayers > 0 && part("Own ops only", layer.own_us),
  ]);
  const mean = steps > 1 ? `, as the mean of ${count(steps, "step")}` : "";
  const title = sublayers > 0 ? `The layer and the ${count(sublayers, "layer")} in it` : "The whole layer";
  // A name such as "(optimizer)" only stands in for a layer.
  return section(name.startsWith("(") ? `All of ${name}` : title, list, remark(`Summed ${basis} time${mean}.`));
}

/** @param {string} text */
const remark = (text) => el("p", { class: "muted" }, text);

/**
 * @param {GetParameters<"ops/layer"> & { node: string }} wanted
 * @param {AbortSignal} signal
 */
async function fillBox(wanted, signal) {
  box.ariaBusy = "true";
  try {
    const { layer } = await get("ops/layer", wanted, signal);
    setChildren(box, layer && drawLayer(layer, wanted.node));
  } catch (error) {
    if (!(error instanceof ApiError)) throw error;
    setChildren(box); // A view that needs this profile says what is wrong with it.
  }
  box.ariaBusy = "false";
}
const load = whenChanged(new AbortController().signal, fillBox);

/**
 * An element that fills itself with the time of the layer that a node is or lies in, and stays empty if there is none.
 * @param {LiveRun} run
 * @param {string} node
 * @param {{ followsRange?: boolean }} [options] A view that knows no ranges of time goes by the steps alone.
 */
export function layerTime(run, node, { followsRange = true } = {}) {
  if (run.profiles.length === 0) return null;
  const profile = chosenProfile(run);
  const time = (followsRange && chosenRange()) || { steps: url.get("steps") };
  load({ run: run.name, profile, node, ...time }, profileVersion(run, profile));
  return box;
}
