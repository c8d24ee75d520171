// The profile and step pickers that Ops, Timeline and Memory share.
import { get, whenChanged } from "../core/api.js";
import { el, setChildren } from "../core/dom.js";
import { count, nanoseconds } from "../core/format.js";
import * as url from "../core/url.js";
import { picker } from "../widgets/controls.js";
import { notices } from "../widgets/notices.js";

/** The pattern that merges all of a run's traced steps. */
const MERGED = "*";

function options(run) {
  const tagged = run.profiles.filter((profile) => profile.tagged);
  const single = (profile) => [profile.name, profile.name];
  if (tagged.length < 2) return run.profiles.map(single);
  return [[MERGED, count(tagged.length, "traced step")], ...run.profiles.filter((profile) => !profile.tagged).map(single)];
}

function chosenName(run) {
  const newest = run.profiles.find((profile) => profile.default);
  return url.get("profile") ?? (newest.tagged && options(run)[0][0] === MERGED ? MERGED : newest.name);
}

/**
 * `onChange` gets {run, names, version, steps, about, window} once the profile has loaded, and again at every update.
 * `names` are the run and profile for the API; `window` is the chosen steps' [start, end] in nanoseconds.
 */
export function createProfileChoice(lifetime, onChange) {
  const profiles = picker("Profile", (profile) => url.set({ profile, steps: null, t: null, slice: null }));
  const stepPicker = picker("Step", (steps) => url.set({ steps: steps || null, t: null }));
  const problems = el("div", { style: "display:contents" });
  let run, loaded;

  function announce() {
    if (loaded?.names.profile !== chosenName(run) || loaded.steps !== url.get("steps")) return;
    const [steps, all] = [loaded.steps, loaded.about.steps];
    const entries = all.map((step) => [step.name, `${step.name} (${nanoseconds(step.end_ns - step.start_ns)})`]);
    stepPicker.update([["", `All ${all.length.toLocaleString("en-US")}`], ...entries], steps ?? "");
    stepPicker.element.hidden = all.length < 2 && steps === null;
    onChange({ run, ...loaded, window: loaded.about.window });
  }

  const load = whenChanged(lifetime, async ({ steps, ...names }, signal) => {
    const version = versionOf(names.profile);
    if (loaded?.names.profile !== names.profile) setChildren(problems, el("div", { class: "notice" }, "Reading the profile…"));
    try {
      loaded = { names, steps, version, about: await get("profile", { ...names, steps }, signal) };
    } finally {
      if (!signal.aborted) setChildren(problems, loaded?.names === names && notices(loaded.about.problems));
    }
    announce();
  }, { essential: true });

  function versionOf(name) {
    const named = run.profiles.filter((profile) => profile.name === name);
    return (named.length ? named : run.profiles.filter((profile) => profile.tagged)).map((profile) => profile.version).join();
  }

  stepPicker.element.hidden = true;
  return {
    controls: [profiles.element, stepPicker.element],
    problems,
    update(current) {
      run = current;
      const profile = chosenName(run);
      profiles.update(options(run), profile);
      load({ run: run.name, profile, steps: url.get("steps") }, versionOf(profile));
      announce();
    },
  };
}
