// Chooses the columns that a table has room for, so that names are cut only after the lesser columns have gone.

/**
 * @typedef {object} FittedColumn
 * @property {string} field
 * @property {number | string} [width]
 * @property {number | false} [maxWidth]
 * @property {number} [responsive] The higher it is, the sooner the column is hidden. With 0 or none, it never is.
 */
/**
 * @typedef {object} NameRoom
 * @property {number} wanted The width at which the first column shows its names whole.
 * @property {number} yieldsTo It gives up some of that for the columns whose `responsive` is up to this.
 */

/** A column of names that is narrower than this says too little, so other columns make way. */
const LEAST_USEFUL_WIDTH = 260;
/** A cell's padding on both sides. */
const PADDING = 20;
const FONT_SIZE = "13px";

const pen = /** @type {CanvasRenderingContext2D} */ (document.createElement("canvas").getContext("2d"));

/**
 * The width of a column that shows each of these texts whole.
 * @param {readonly string[]} texts
 */
export function widthFor(texts) {
  pen.font = `${FONT_SIZE} ${getComputedStyle(document.body).fontFamily}`;
  return Math.ceil(Math.max(0, ...texts.map((text) => pen.measureText(text).width))) + PADDING;
}

/**
 * The fields of the columns to hide in a table of this width. The first column has the names.
 * @param {readonly FittedColumn[]} columns
 * @param {NameRoom} nameRoom
 * @param {number} width
 */
export function columnsToHide([, ...others], { wanted, yieldsTo }, width) {
  /** @param {FittedColumn} column */
  const widthOf = (column) => Number(column.width ?? column.maxWidth);
  let forNames = width - others.reduce((sum, column) => sum + widthOf(column), 0);
  const hidden = [];
  for (const column of others.toReversed().sort((a, b) => (b.responsive ?? 0) - (a.responsive ?? 0))) {
    const { responsive = 0 } = column;
    const needed = responsive > yieldsTo ? wanted : Math.min(wanted, LEAST_USEFUL_WIDTH);
    if (responsive === 0 || forNames >= needed) break;
    hidden.push(column.field);
    forNames += widthOf(column);
  }
  return hidden;
}
