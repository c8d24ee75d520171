// Guesses which run the user wants to compare with, when the URL names none.
/** @import { LiveRun } from "#api" */
import { isEvaluation, live, runsNamed } from "../core/live.js";
import * as url from "../core/url.js";
import { profileOptions } from "../profile/choice.js";

/** Graphs whose numbers of nodes differ by at most this share may be of one model. */
const SIMILAR_SIZE = 0.25;

/** @param {LiveRun} run */
const hasProfiles = (run) => run.profiles.length > 0;

/** @param {LiveRun} run */
const mostNodes = (run) => Math.max(0, ...run.graphs.map((graph) => graph.nodes ?? 0));

/**
 * The name of the experiment that a run belongs to, such as `a` for `a/train`.
 * @param {string} name
 */
export const trainingOf = (name) => [...live.groups].find(([, members]) => members.includes(name))?.[0] ?? name;

/**
 * How good a base `other` would be for `run`, as scores of which an earlier one outweighs all later ones.
 * @param {LiveRun} other
 * @param {LiveRun} run
 */
function scores(other, run) {
  const isProfiledAlike = hasProfiles(other) === hasProfiles(run);
  const sharesGraph = other.graphs.some((graph) => run.graphs.some(({ name }) => name === graph.name));
  const isSimilarInSize = Math.abs(mostNodes(other) - mostNodes(run)) <= SIMILAR_SIZE * mostNodes(run);
  const isSameSize = mostNodes(other) === mostNodes(run);
  const sharesTag = Object.keys(other.scalars).some((tag) => Object.hasOwn(run.scalars, tag));
  const isEarlier = other.last_write <= run.last_write;
  const likeness = [isProfiledAlike, sharesGraph, isSimilarInSize, sharesTag, isSameSize];
  return [...likeness, isEarlier, other.last_write].map(Number);
}

/**
 * The order of two lists of scores, the better first.
 * @param {number[]} first
 * @param {number[]} second
 */
function betterFirst(first, second) {
  const deciding = first.findIndex((score, index) => score !== second[index]);
  return deciding < 0 ? 0 : second[deciding] - first[deciding];
}

/**
 * A run of another training, of the same model if there is one, and of those the latest before this run.
 * @param {LiveRun} run
 */
function likeliestRun(run) {
  const alike = [...live.runs.values()].filter((other) => other !== run && isEvaluation(other) === isEvaluation(run));
  const own = runsNamed(trainingOf(run.name));
  const ofOthers = alike.filter((other) => !own.includes(other));
  const others = ofOthers.length > 0 ? ofOthers : alike;
  const scored = others.map((other) => ({ other, scores: scores(other, run) }));
  return scored.sort((first, second) => betterFirst(first.scores, second.scores)).at(0)?.other;
}

/**
 * The URL's parameters for the likeliest base, or null. Where that has no profile, a run's own last two are compared.
 * @param {LiveRun} run
 * @returns {url.Changes | null}
 */
export function guessBase(run) {
  const best = likeliestRun(run);
  const ownProfiles = profileOptions(run).map(([name]) => name);
  if (ownProfiles.length > 1 && !(best && hasProfiles(best))) {
    return { base: run.name, base_profile: ownProfiles.at(-2), profile: url.get("profile") ?? ownProfiles.at(-1) };
  }
  return best ? { base: best.name } : null;
}
