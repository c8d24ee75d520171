// Where each device, lane and row lies vertically, in pixels from the top of the scrolled content.

export const ROW_HEIGHT = 20;
/** The memory track lies above the first device. */
export const MEMORY_HEIGHT = 46;
const HEADING_HEIGHT = 24;
const LANE_GAP = 6;
/** A lane deeper than this starts folded to its first rows, so that it can't push the others off the screen. */
const FOLDED_ROWS = 8;

export const laneKey = (track) => `${track.host}/${track.device}/${track.name}`;

/** `unfolded` holds the keys of the deep lanes that show all their rows. */
export function arrange(tracks, unfolded, withMemory) {
  const [headings, lanes, rowTops] = [[], [], new Map()];
  let top = withMemory ? MEMORY_HEIGHT : 0;
  for (const track of tracks) {
    const title = [track.host, track.device].filter(Boolean).join(" · ");
    if (headings.at(-1)?.title !== title) {
      headings.push({ title, top, height: HEADING_HEIGHT });
      top += HEADING_HEIGHT;
    }
    const foldable = track.rows > FOLDED_ROWS + 2;
    const shownRows = foldable && !unfolded.has(laneKey(track)) ? FOLDED_ROWS : track.rows;
    const height = shownRows * ROW_HEIGHT + LANE_GAP;
    lanes.push({ ...track, top, height, foldable, shownRows });
    for (let row = 0; row < shownRows; row++) rowTops.set(track.first_row + row, top + LANE_GAP / 2 + row * ROW_HEIGHT);
    top += height;
  }
  return { headings, lanes, rowTops, height: top };
}

/** The numbers of the rows between two heights, ascending. */
export const rowsBetween = ({ rowTops }, top, bottom) =>
  [...rowTops].filter(([, rowTop]) => rowTop + ROW_HEIGHT > top && rowTop <= bottom).map(([row]) => row);
