// Fetches what the timeline shows: three widths at a power-of-two resolution, so most pans and zooms need no request.
import { get, whenChanged } from "../core/api.js";

const MOST_ROWS = 300;

/** Row numbers as `first-last` ranges, to keep the URL short. */
function ranges(rows) {
  const starts = rows.filter((row, index) => rows[index - 1] !== row - 1);
  const ends = rows.filter((row, index) => rows[index + 1] !== row + 1);
  return starts.map((start, index) => `${start}-${ends[index]}`).join();
}

export function createTiles(lifetime, onLoad) {
  let [asked, serial] = [null, 0];
  const tiles = { current: null, request };

  // Each new viewport is a revision, not a new thing: waiting for the request in flight keeps a drag from flooding the server.
  const load = whenChanged(lifetime, async (_, signal) => {
    const { subject, start, pixelNs, pixels, rows } = asked;
    const answer = await get("timeline/slices", { ...subject, start_ns: start, pixel_ns: pixelNs, pixels, rows: ranges(rows) }, signal);
    const byRow = (list) => new Map(list.map((row) => [row.row, row]));
    tiles.current = { rows: byRow(answer.rows), marked: byRow(answer.marked), labels: answer.labels, pixelNs };
    onLoad();
  });

  /** `subject` says what to fetch; `visibleRows` must be covered, and `nearRows` are fetched along with them. */
  function request(subject, version, [start, end], width, visibleRows, nearRows) {
    if (!visibleRows.length || width < 1) return;
    const pixelNs = 2 ** Math.max(Math.floor(Math.log2((end - start) / width)), 0);
    const key = JSON.stringify([subject, version, pixelNs]);
    const covered = asked?.key === key && asked.start <= start && end <= asked.start + asked.pixels * pixelNs;
    if (!covered || !visibleRows.every((row) => asked.rows.includes(row))) {
      const span = Math.ceil((end - start) / pixelNs) + 1;
      const rows = nearRows.length > MOST_ROWS ? visibleRows : nearRows;
      asked = { key, subject, pixelNs, rows, start: (Math.floor(start / pixelNs) - span) * pixelNs, pixels: 3 * span };
      serial++;
    }
    load(subject, serial);
  }

  return tiles;
}
