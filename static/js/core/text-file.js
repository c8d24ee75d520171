// Reads the text of a file that the user has picked or dropped. It may be gzipped, and in UTF-8 or UTF-16.

/** The most that a route takes. */
export const MOST_CHARACTERS = 1 << 25;
const GZIP_MAGIC = [0x1f, 0x8b];
/** The byte order marks, which PowerShell writes. */
const ENCODINGS = { "utf-16le": [0xff, 0xfe], "utf-16be": [0xfe, 0xff] };
/** A file is not text if more than this share of its first characters could not be decoded. */
const MOST_UNDECODED_SHARE = 0.1;
const JUDGED_CHARACTERS = 10_000;

/** A file that can't be used. The message was written for the user. */
export class FileError extends Error {}

/**
 * @param {Uint8Array} data
 * @param {number[]} start
 */
const beginsWith = (data, start) => start.every((byte, position) => data[position] === byte);

/**
 * A file's text, or a little more than MOST_CHARACTERS of it.
 * @param {File} file
 */
async function decode(file) {
  const isGzipped = beginsWith(new Uint8Array(await file.slice(0, GZIP_MAGIC.length).arrayBuffer()), GZIP_MAGIC);
  const content = isGzipped ? file.stream().pipeThrough(new DecompressionStream("gzip")) : file.stream();
  const reader = content.getReader();
  let piece = (await reader.read()).value;
  const first = piece ?? new Uint8Array();
  const decoder = new TextDecoder(Object.entries(ENCODINGS).find(([, mark]) => beginsWith(first, mark))?.[0]);
  let text = "";
  while (piece && text.length <= MOST_CHARACTERS) {
    text += decoder.decode(piece, { stream: true });
    piece = (await reader.read()).value;
  }
  await reader.cancel();
  return text;
}

/**
 * The text of a file. Throws a FileError if it has none, or too much.
 * @param {File} file
 * @param {string} ifTooLong What to do with a file that is too long.
 */
export async function readTextFile(file, ifTooLong) {
  const text = await decode(file).catch(() => {
    throw new FileError(`${file.name} can't be read: it is a folder, or damaged. Give the file with the job's output.`);
  });
  const start = text.slice(0, JUDGED_CHARACTERS);
  if ((start.match(/\uFFFD/g)?.length ?? 0) > start.length * MOST_UNDECODED_SHARE) {
    throw new FileError(`${file.name} is not text. Give the job's output; if that is in an archive, unpack it first.`);
  }
  if (text.length > MOST_CHARACTERS) throw new FileError(`${file.name} is too long for this page. ${ifTooLong}`);
  if (text.trim() === "") throw new FileError(`${file.name} is empty. Give the file with the job's standard error.`);
  return text;
}
