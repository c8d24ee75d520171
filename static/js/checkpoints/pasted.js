// The box for the error of a failed restore, and the tensors that the error most likely means.
/** @import { ErrorReading, NameInError } from "#api" */
/** @import { GivenText } from "../core/given-texts.js" */
/** @import { CheckpointNames } from "./view.js" */
import { post, whenChanged } from "../core/api.js";
import { el, setChildren, tableRow } from "../core/dom.js";
import { shape } from "../core/format.js";
import * as url from "../core/url.js";
import { createPasteBox } from "../widgets/paste-box.js";
import { keyLink } from "./match.js";

/** Of a longer text only the end is sent, which is where a log has its error. */
const SENT_CHARACTERS = 100_000;
const NO_NAME = "names no variable. Give the whole error, or just the name.";

/**
 * What the error says about one variable or layer, as a sentence.
 * @param {NameInError} complaint
 */
function describeComplaint({
  name,
  found,
  is_missing: isMissing,
  wanted_shape: wanted,
  stored_shape: stored,
  nearest,
}) {
  const subject = name ? el("b", {}, name) : "A variable";
  if (isMissing && found) return [subject, " is in this checkpoint, so the error comes from another one."];
  if (!wanted || !stored) {
    if (nearest.length === 0) return [subject, " is not in this checkpoint, and no name here is like it."];
    return [subject, found ? " is in this checkpoint:" : " is not in this checkpoint. The nearest by name are:"];
  }
  const fault = ` is ${shape(wanted)} in the model, and was given ${shape(stored)}.`;
  if (nearest.some((tensor) => shape(tensor.shape) === shape(stored))) {
    return [subject, fault, " These have that shape:"];
  }
  return [subject, fault, " Nothing here has that shape, so the error comes from another checkpoint."];
}

/** @param {NameInError} complaint */
function drawComplaint(complaint) {
  const rows = complaint.nearest.map((tensor) =>
    tableRow([keyLink(tensor.key, tensor.name), `${tensor.dtype} ${shape(tensor.shape)}`]),
  );
  return [el("p", {}, describeComplaint(complaint)), el("table", { class: "plain-table" }, rows)];
}

/**
 * An error doesn't say which checkpoint it is from, so the answer says which one it was held against.
 * @param {ErrorReading} reading
 * @param {GivenText} given
 * @param {CheckpointNames} names
 */
function drawReading({ names: complaints, advice }, { text, file }, { run, checkpoint }) {
  if (!complaints.length && !advice.length) {
    const subject = text.length > SENT_CHARACTERS ? `The end of ${file ?? "this text"}` : (file ?? "This text");
    return el("p", { class: "muted" }, `${subject} ${NO_NAME}`);
  }
  const place = [el("b", {}, checkpoint), run !== "." && [" of the run ", el("b", {}, run)]];
  const caveat = el(
    "p",
    { class: "muted" },
    "Looked up in ",
    place,
    ". If another checkpoint failed, choose that one.",
  );
  return [
    advice.map((sentence) => el("p", {}, sentence)),
    complaints.length > 0 && caveat,
    complaints.map(drawComplaint),
  ];
}

/**
 * @param {AbortSignal} lifetime
 * @param {(isMismatch: boolean) => void} onRead Hears whether the error shows that the checkpoint misfits its model.
 */
export function createErrorBox(lifetime, onRead) {
  /** @type {{ names: CheckpointNames, version: unknown }} */
  let checkpoint;
  /** @type {GivenText | null} */
  let given = null;
  const box = createPasteBox(lifetime, {
    title: "Paste the error or drop its log, to get the nearest keys",
    label: "Error text",
    placeholder: "Key dense_2/kernel not found in checkpoint",
    parameter: "pasted_error",
    resets: {},
    ifTooLong: "Paste just the error.",
    onType: refresh,
  });
  const result = box.element.appendChild(el("div", { role: "status" }));

  /**
   * @param {{ names: CheckpointNames, version: unknown, id: string | undefined }} wanted
   * @param {AbortSignal} signal
   */
  async function readError({ names }, signal) {
    const asked = given;
    /** @type {ErrorReading | null} */
    let reading = null;
    try {
      const text = asked?.text.slice(-SENT_CHARACTERS).toWellFormed();
      if (text) reading = await post(`checkpoint/nearest${url.query(names)}`, { text }, signal);
    } finally {
      // After a failure too, or the last answer would pass for this text's.
      if (!signal.aborted) {
        setChildren(result, asked && reading && drawReading(reading, asked, names));
        onRead(reading?.is_mismatch ?? false);
      }
    }
  }
  const read = whenChanged(lifetime, readError);

  function refresh() {
    given = box.update();
    read({ names: checkpoint.names, version: checkpoint.version, id: given?.id }, given);
  }

  return {
    element: box.element,
    /** @param {typeof checkpoint} current The checkpoint to look in. */
    update(current) {
      checkpoint = current;
      refresh();
    },
  };
}
