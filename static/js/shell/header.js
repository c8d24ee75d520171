// The tabs, the TensorBoard link and the state of the connection.
/** @import { LiveRun } from "#api" */
/** @import { Child } from "../core/dom.js" */
/** @import { Page } from "./pages.js" */
import { el, setChildren, shellElement } from "../core/dom.js";
import { bytes } from "../core/format.js";
import { live } from "../core/live.js";
import { chartsPage } from "../core/tensorboard.js";
import * as url from "../core/url.js";
import { pages, tabOf } from "./pages.js";

/** Less than this is read before anyone could see a progress bar. */
const NOTICEABLE_BYTES = 2 ** 20;

/**
 * @param {Page} current
 * @param {LiveRun | undefined} run
 */
export function drawHeader(current, run) {
  for (const page of pages) {
    const tab = tabOf(page);
    tab.setAttribute("href", page === current ? url.here({}) : url.tabLink(page.path));
    tab.ariaCurrent = page === current ? "page" : null;
  }
  const title = tabOf(current).textContent;
  document.title = run ? `${title} · ${run.name} · tfinspect` : `${title} · tfinspect`;
  drawTensorBoardLink(current, run);
  drawStatus();
}

/**
 * @param {Page} page
 * @param {LiveRun | undefined} run
 */
function drawTensorBoardLink(page, run) {
  const link = document.getElementById("tensorboard");
  if (!link) return; // The server runs without TensorBoard.
  const { href, title } = run && page.tensorBoard ? page.tensorBoard(run) : chartsPage(run);
  link.setAttribute("href", href);
  link.title = title;
}

/** @returns {{ state: "live" | "loading" | "offline", content: Child }} */
function describeStatus() {
  if (live.locked) {
    return { state: "offline", content: el("a", { href: location.href }, "The token has changed: enter it") };
  }
  if (live.offline) return { state: "offline", content: "Reconnecting…" };
  if (!live.scanned) return { state: "loading", content: "Looking for runs…" };
  if (live.unread_bytes > NOTICEABLE_BYTES) {
    const read = live.total_bytes - live.unread_bytes;
    const progress = el("progress", { value: read, max: live.total_bytes });
    return { state: "loading", content: [`Reading ${bytes(read)} of ${bytes(live.total_bytes)}`, progress] };
  }
  if (live.activity) return { state: "loading", content: live.activity };
  return { state: "live", content: "Live" };
}

function drawStatus() {
  const status = shellElement("status");
  const { state, content } = describeStatus();
  if (state === "live" && status.dataset.state === state) return; // A screen reader would say it again.
  status.dataset.state = state;
  setChildren(status, content);
}
