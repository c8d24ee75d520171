// Shortens the names of a sweep without losing what tells them apart, which is often in their middle.
import { naturalOrder } from "./format.js";

/** Splits "cnn_lr_0.01/seed-2" into "cnn_", "lr_0.01/" and "seed-2", so that a number stays with its name. */
const BETWEEN_WORDS = /(?<=[_,\s-])(?=\p{L})|(?<=\/)/u;
/** A longer word is cut into pieces, since it may differ from another in one character. */
const LONGEST_WORD = 16;
const PIECES = /.{1,6}/gsu;

/** @param {string} name */
const wordsOf = (name) =>
  name.split(BETWEEN_WORDS).flatMap((word) => (word.length > LONGEST_WORD ? (word.match(PIECES) ?? []) : word));

/**
 * The words joined again, with one "…" for each stretch that is left out.
 * @param {string[]} words
 * @param {Set<number>} leftOut Their positions.
 */
function joinWithout(words, leftOut) {
  const gapAt = (/** @type {number} */ position) => (leftOut.has(position - 1) ? "" : "…");
  return words.map((word, position) => (leftOut.has(position) ? gapAt(position) : word)).join("");
}

/**
 * Leaves out the commonest words of a name until it fits. A word that no other name has always stays.
 * @param {string[]} words
 * @param {string[][]} neighbours The most similar names. The first word that differs from each stays too.
 * @param {Map<string, number>} uses How many names have each word.
 * @param {number} characters
 * @param {number} names How many there are.
 */
function shorten(words, neighbours, uses, characters, names) {
  const telling = neighbours.map((other) => words.findIndex((word, position) => word !== other[position]));
  const usesAt = (/** @type {number} */ position) => uses.get(words[position]) ?? 0;
  const spare = [...words.keys()].filter((position) => usesAt(position) > 1 && !telling.includes(position));
  if (spare.length === words.length) return words.join(""); // It is only the beginning of other names.
  /** @type {Set<number>} */
  const leftOut = new Set();
  const byUses = Map.groupBy(
    spare.sort((a, b) => usesAt(b) - usesAt(a)),
    usesAt,
  );
  for (const equallyCommon of byUses.values()) {
    if (joinWithout(words, leftOut).length <= characters) break;
    for (const position of equallyCommon) leftOut.add(position);
  }
  // That may have left room for some words, of those that most names lack.
  for (const position of [...leftOut].reverse().filter((each) => 2 * usesAt(each) <= names)) {
    leftOut.delete(position);
    if (joinWithout(words, leftOut).length > characters) leftOut.add(position);
  }
  return joinWithout(words, leftOut);
}

/**
 * Each name's short form, such as "…lr_0.01_…" for "resnet50_imagenet_lr_0.01_cosine_decay". No two are the same.
 * @param {readonly string[]} names
 * @param {number} characters How many there is room for. A name may stay longer.
 * @returns {Map<string, string>}
 */
export function shortNames(names, characters) {
  if (names.every((name) => name.length <= characters)) return new Map(names.map((name) => [name, name]));
  const sorted = names.toSorted(naturalOrder);
  const wordLists = sorted.map(wordsOf);
  /** @type {Map<string, number>} */
  const uses = new Map();
  for (const word of wordLists.flatMap((words) => [...new Set(words)])) uses.set(word, (uses.get(word) ?? 0) + 1);

  /** @type {(index: number, room: number) => string} */
  function formOf(index, room) {
    const words = wordLists[index];
    const neighbours = [wordLists[index - 1], wordLists[index + 1]];
    const similar = neighbours.filter((other) => other?.some((word) => words.includes(word)));
    return shorten(words, similar, uses, room, names.length);
  }
  // Those that come out alike get more room, and at worst their whole names.
  const forms = sorted.map((_, index) => ({ index, short: formOf(index, characters) }));
  for (const room of [2 * characters, Infinity]) {
    const alike = [...Map.groupBy(forms, ({ short }) => short).values()].filter((same) => same.length > 1);
    for (const form of alike.flat()) form.short = formOf(form.index, room);
  }
  return new Map(forms.map(({ index, short }) => [sorted[index], short]));
}
