// The Input page: the tf.data pipeline as the script wrote it, with the stage that the steps wait for.
/** @import { InputPipeline, LiveRun } from "#api" */
/** @import { View } from "../shell/pages.js" */
import { get, whenChanged } from "../core/api.js";
import { el, renewChildren, setChildren, withCode } from "../core/dom.js";
import { count, microseconds, percent } from "../core/format.js";
import * as url from "../core/url.js";
import { profileOptions } from "../profile/choice.js";
import { hideDetails } from "../shell/details.js";
import { picker } from "../widgets/controls.js";
import { figures, notice } from "../widgets/notices.js";
import { showStage } from "./details.js";
import { drawPipeline } from "./diagram.js";

/** Steps that wait for less of their time than this are said not to wait. */
const LITTLE_WAIT = 0.1;

/** @param {InputPipeline} pipeline */
function drawFigures({ steps, step_us, wait_us, epoch_stall_us, whole_run: whole }) {
  const span = whole?.omits_first_epoch ? "a step after the first epoch" : "a step of the whole run";
  return figures([
    whole !== null && [microseconds(whole.step_us), span],
    whole !== null && [percent(whole.wait_share), "of it is waiting for input"],
    step_us !== null && [microseconds(step_us), steps ? `mean of ${count(steps, "traced step")}` : "whole profile"],
    step_us !== null && wait_us !== null && [percent(wait_us / step_us), "of it is waiting for input"],
    epoch_stall_us !== null && [microseconds(epoch_stall_us), "stall at each epoch's start"],
  ]);
}

/** @param {InputPipeline} pipeline */
function drawVerdict({ cause, advice, stages, step_us, wait_us }) {
  if (cause) {
    return el("div", { class: "input-verdict slow" }, el("b", {}, cause), el("p", {}, withCode(advice ?? "")));
  }
  if (!stages.length || step_us === null || wait_us === null) return null;
  const text =
    wait_us < LITTLE_WAIT * step_us
      ? "The pipeline keeps up: the traced steps hardly wait for it."
      : "The traced steps wait for their input, but no single stage accounts for that.";
  return el("div", { class: "input-verdict" }, text);
}

/**
 * @param {HTMLElement} root
 * @param {AbortSignal} lifetime
 * @returns {View}
 */
export function createView(root, lifetime) {
  /** @type {InputPipeline | null} */
  let shown = null;
  const profiles = picker("Profile", (profile) => url.set({ profile, stage: null, steps: null }));
  const headline = el("div", { class: "figures" });
  const notes = el("div");
  const verdict = el("div");
  const diagram = el("div");
  profiles.element.classList.add("push");
  profiles.element.hidden = true;
  const top = el("div", { class: "toolbar input-top" }, headline, profiles.element);
  setChildren(root, top, notes, el("div", { class: "input-page" }, verdict, diagram));

  /** @type {LiveRun} */
  let run;

  function drawSelection() {
    if (!shown) return;
    const stage = shown.stages.find(({ id }) => String(id) === url.get("stage"));
    renewChildren(diagram, shown.stages.length > 0 && drawPipeline(shown, stage));
    if (stage) showStage(stage, shown);
    else hideDetails();
  }

  /**
   * @param {{ run: string, profile: string | null }} names
   * @param {AbortSignal} signal
   */
  async function loadPipeline(names, signal) {
    const pipeline = await get("input", names, signal);
    if (signal.aborted) return;
    shown = pipeline;
    const options = profileOptions(run);
    profiles.update(options, pipeline.profile ?? "");
    profiles.element.hidden = options.length < 2;
    setChildren(headline, drawFigures(pipeline));
    const hasFigures = [pipeline.whole_run, pipeline.step_us, pipeline.epoch_stall_us].some((each) => each !== null);
    top.hidden = !hasFigures && options.length < 2;
    setChildren(
      notes,
      pipeline.notes.map((note) => notice({ message: withCode(note), severity: "note" })),
    );
    setChildren(verdict, drawVerdict(pipeline));
    drawSelection();
  }

  const load = whenChanged(lifetime, loadPipeline, { essential: true });
  const select = whenChanged(lifetime, drawSelection);

  return {
    /** @param {LiveRun} current */
    update(current) {
      run = current;
      load({ run: run.name, profile: url.get("profile") }, run.revision);
      select(url.get("stage"));
    },
  };
}
