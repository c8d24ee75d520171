// The tabs, the TensorBoard link and the state of the connection.
import { el, setChildren } from "../core/dom.js";
import { bytes } from "../core/format.js";
import { live } from "../core/live.js";
import { tensorBoardUrl } from "../core/tensorboard.js";
import * as url from "../core/url.js";
import { VIEWS } from "./views.js";

/** Less than this is read before anyone could see a progress bar. */
const NOTICEABLE_BYTES = 1 << 20;

export function drawHeader(path, run) {
  for (const tab of document.querySelectorAll("nav a")) {
    const current = tab.dataset.view === path;
    tab.setAttribute("href", current ? url.here({}) : url.tabLink(tab.dataset.view));
    tab.ariaCurrent = current ? "page" : null;
    if (current) document.title = [tab.textContent, run?.name, "tfinspect"].filter(Boolean).join(" · ");
  }
  const link = document.getElementById("tensorboard");
  if (link) drawTensorBoardLink(link, VIEWS[path].tensorBoard(run), run);
  drawStatus(document.getElementById("status"));
}

function drawTensorBoardLink(link, page, run) {
  link.href = tensorBoardUrl(page, { run: run?.name });
  const unfiltered = run && page !== "timeseries";
  link.title = unfiltered ? `A link can't choose the run on TensorBoard's ${page} page: pick “${run.name}” there.` : "";
}

function drawStatus(status) {
  const read = live.total_bytes - live.unread_bytes;
  let [state, content] = ["live", "Live"];
  if (live.locked) [state, content] = ["offline", el("a", { href: location.href }, "The token has changed: enter it")];
  else if (live.offline) [state, content] = ["offline", "Reconnecting…"];
  else if (!live.scanned) [state, content] = ["loading", "Looking for runs…"];
  else if (live.unread_bytes > NOTICEABLE_BYTES) {
    const progress = el("progress", { value: read, max: live.total_bytes });
    [state, content] = ["loading", [`Reading ${bytes(read)} of ${bytes(live.total_bytes)}`, progress]];
  }
  if (state === "live" && status.dataset.state === state) return;
  status.dataset.state = state;
  setChildren(status, content);
}
