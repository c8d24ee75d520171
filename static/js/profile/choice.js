// The profile and step pickers that Ops, Timeline and Memory share.
/** @import { LiveRun, ProfileOutline, ProfileStep } from "#api" */
import { get, whenChanged } from "../core/api.js";
import { el, setChildren } from "../core/dom.js";
import { count, integer, nanoseconds } from "../core/format.js";
import * as url from "../core/url.js";
import { picker } from "../widgets/controls.js";
import { notices } from "../widgets/notices.js";

/** @typedef {{ run: string, profile: string }} ProfileNames A profile, as parameters for the API. */
/** @typedef {{ start_ns: number, end_ns: number }} TimeRange A range of time, as parameters for the API. */
/**
 * @typedef {object} LoadedProfile
 * @property {ProfileNames} names
 * @property {string} version Differs whenever the profile's content does.
 * @property {string | null} steps The chosen steps as the URL and the API name them, or null for all.
 * @property {ProfileOutline} about
 */
/**
 * What a view is to show. `window` is the start and end of the chosen steps, in nanoseconds.
 * @typedef {LoadedProfile & { run: LiveRun, window: [number, number] }} ProfileChoice
 */

/** The pattern that merges all of a run's traced steps. */
const MERGED = "*";
/** The choice of the steps that findings judge. They need not follow each other. */
export const ORDINARY = "ordinary";
/** The changes to the URL that drop what belongs to the chosen steps, and to the chosen profile. */
const LEAVING_STEPS = { t: null, range: null, at: null, slice: null };
const LEAVING_PROFILE = { ...LEAVING_STEPS, steps: null, scope: null, lanes: null, y: null };

/** @param {string | null} steps One step, a `stepRange`, `ORDINARY`, or null for all. */
export const chooseSteps = (steps) => url.set({ steps, ...LEAVING_STEPS });

/**
 * The API's name for the steps from one position to another, both included.
 * @param {readonly ProfileStep[]} all
 * @param {number} first
 * @param {number} last
 */
export function stepRange(all, first, last) {
  if (first >= last) return all[first].name;
  const endName = all[last + 1]?.name ?? ""; // A range stops before its end.
  return `${all[first].name}:${endName}`;
}

/**
 * The range of time that was dragged out on the timeline. It takes the place of the steps.
 * @returns {TimeRange | null}
 */
export function chosenRange() {
  const range = url.getNumbers("range", 2);
  return range && { start_ns: Math.round(range[0]), end_ns: Math.round(range[1]) };
}

/**
 * A step as an option of a picker.
 * @param {ProfileStep} step
 */
export const stepOption = (step) => [step.name, `${step.name} (${nanoseconds(step.end_ns - step.start_ns)})`];

/**
 * The single traced steps of a run's event files.
 * @param {LiveRun} run
 */
const tracedSteps = (run) => run.profiles.filter((profile) => profile.tagged);

/**
 * A run's profiles as the options of a picker. Several traced steps are one option, which merges them.
 * @param {LiveRun} run
 * @returns {string[][]}
 */
export function profileOptions(run) {
  const traced = tracedSteps(run);
  if (traced.length < 2) return run.profiles.map(({ name }) => [name, name]);
  const others = run.profiles.filter((profile) => !profile.tagged).map(({ name }) => [name, name]);
  return [[MERGED, count(traced.length, "traced step")], ...others];
}

/**
 * The name of the profile in the URL, or else of the newest, merged with the other traced steps if it is one.
 * @param {LiveRun} run It must have a profile.
 */
export function chosenProfile(run) {
  const named = url.get("profile");
  if (named !== null) return named;
  const newest = run.profiles.find((profile) => profile.default) ?? run.profiles[0];
  return newest.tagged && tracedSteps(run).length > 1 ? MERGED : newest.name;
}

/**
 * A text that differs whenever a profile's content does.
 * @param {LiveRun} run
 * @param {string | null} name A profile, or a pattern that merges traced steps.
 */
export function profileVersion(run, name) {
  const named = run.profiles.filter((profile) => profile.name === name);
  const parts = named.length ? named : tracedSteps(run);
  return parts.map((profile) => profile.version).join();
}

/** The pickers for the first and the last of the chosen steps. Each is hidden while there is nothing to pick. */
function createStepPickers() {
  /** @type {readonly ProfileStep[]} */
  let all = [];
  /** The position of the first chosen step. */
  let first = 0;
  const firstPicker = picker("Step", (name) => chooseSteps(name || null));
  const lastPicker = picker("to", (position) => chooseSteps(stepRange(all, first, Number(position))));
  firstPicker.element.hidden = true;
  lastPicker.element.hidden = true;

  return {
    elements: [firstPicker.element, lastPicker.element],
    /** @param {LoadedProfile} loaded */
    show({ steps: chosen, about }) {
      all = about.steps;
      first = about.chosen_steps.at(0) ?? 0;
      const isRange = chosen !== null && chosen !== ORDINARY;
      const ordinary = about.ordinary_steps > 0 ? [[ORDINARY, `${integer(about.ordinary_steps)} ordinary`]] : [];
      const options = [["", `All ${integer(all.length)}`], ...ordinary, ...all.map(stepOption)];
      firstPicker.update(options, isRange ? all[first].name : (chosen ?? ""));
      firstPicker.element.hidden = all.length < 2 && chosen !== all[0]?.name;
      lastPicker.element.hidden = !isRange || first === all.length - 1;
      if (!isRange) return;
      const last = about.chosen_steps.at(-1) ?? first;
      const lastOptions = all.map((step, position) => [String(position), step.name]).slice(first);
      lastPicker.update(lastOptions, String(last));
    },
    /**
     * Offers "All" as the way out of a URL with steps that the profile doesn't have.
     * @param {string | null} chosen
     */
    showRefused(chosen) {
      if (chosen !== null) firstPicker.element.hidden = false;
      firstPicker.update([["", "All"]], chosen ?? "");
    },
  };
}

/**
 * Makes the pickers, and loads the outline of the profile that they choose.
 * @param {AbortSignal} lifetime
 * @param {(choice: ProfileChoice) => void} onChange Is called once the profile has loaded, and again at every update.
 * @param {{ memory?: boolean }} [options] With `memory`, a capture that has a replayed step means that step.
 */
export function createProfileChoice(lifetime, onChange, { memory = false } = {}) {
  const profilePicker = picker("Profile", (profile) => url.set({ profile, ...LEAVING_PROFILE }));
  const stepPickers = createStepPickers();
  const problems = el("div", { style: "display:contents" });
  /** @type {LiveRun} Set by `update`, which comes before all else. */
  let run;
  /** @type {LoadedProfile | null} */
  let loaded = null;
  /** @type {LoadedProfile | null} */
  let shownInPickers = null;

  /** Tells the view of the loaded profile, unless the URL asks for another by now. */
  function announce() {
    if (!loaded || loaded.names.profile !== chosenProfile(run) || loaded.steps !== url.get("steps")) return;
    if (shownInPickers !== loaded) stepPickers.show(loaded);
    shownInPickers = loaded;
    onChange({ run, ...loaded, window: loaded.about.window });
  }

  /**
   * @param {ProfileNames & { steps: string | null }} wanted
   * @param {AbortSignal} signal
   */
  async function loadOutline({ steps, ...names }, signal) {
    const version = profileVersion(run, names.profile);
    const isAnotherProfile = loaded?.names.profile !== names.profile;
    if (isAnotherProfile) setChildren(problems, el("div", { class: "notice" }, "Reading the profile…"));
    try {
      loaded = { names, steps, version, about: await get("profile", { ...names, steps, memory }, signal) };
    } catch (error) {
      if (!signal.aborted) {
        stepPickers.showRefused(steps);
        setChildren(problems);
      }
      throw error;
    }
    if (!signal.aborted) setChildren(problems, notices(loaded.about.problems));
    announce();
  }
  const load = whenChanged(lifetime, loadOutline, { essential: true });

  return {
    controls: [profilePicker.element, ...stepPickers.elements],
    /** The element that lists the profile's problems. */
    problems,
    /** @param {LiveRun} current */
    update(current) {
      run = current;
      const profile = chosenProfile(run);
      profilePicker.update(profileOptions(run), profile);
      load({ run: run.name, profile, steps: url.get("steps") }, profileVersion(run, profile));
      announce();
    },
  };
}
