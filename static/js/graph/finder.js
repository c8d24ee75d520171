// The graph's search box, with its list of matches. Its text is the URL's `find`.
/** @import { GraphMatch, GraphMatches } from "#api" */
/** @import { GraphSource } from "./types.js" */
import { get, whenChanged } from "../core/api.js";
import { el, setChildren, wholePath } from "../core/dom.js";
import { integer } from "../core/format.js";
import { keepTextInUrl } from "../widgets/typed-text.js";

const NO_MATCH = "Nothing has that in its name or type. Patterns such as conv*/kernel and op:Conv2D work too.";

/**
 * @param {AbortSignal} lifetime
 * @param {() => GraphSource} currentSource Gives the graph to search.
 * @param {(name: string) => void} onChoose
 */
export function createFinder(lifetime, currentSource, onChoose) {
  const list = el("ul", { role: "listbox", hidden: true });
  const input = el("input", {
    type: "search",
    placeholder: "Find a node",
    "aria-label": "Find a node",
    title: "A name, a type, a pattern such as conv*/kernel, or op:Conv2D",
    onfocus: refresh,
    onblur: () => (list.hidden = true),
    onkeydown: onKey,
  });
  const typing = keepTextInUrl(input, "find", lifetime);
  input.addEventListener("input", refresh);
  const search = whenChanged(lifetime, loadMatches);
  /** @type {GraphMatch[]} */
  let matches = [];
  /** The text that `matches` are for, which lags behind the typing. */
  let searchedText = "";
  /** The position of the match that Enter chooses. */
  let active = 0;
  /** Whether Enter was pressed before the matches had come. */
  let chooseOnArrival = false;

  function refresh() {
    const { run, graph } = currentSource();
    list.hidden = !typing.text();
    search({ run, graph, text: typing.text() });
  }

  /**
   * @param {{ run: string, graph: string, text: string }} wanted
   * @param {AbortSignal} signal
   */
  async function loadMatches(wanted, signal) {
    const found = wanted.text ? await get("graph/search", wanted, signal) : { nodes: [], count: 0 };
    matches = found.nodes;
    searchedText = wanted.text;
    setChildren(list, matches.map(drawMatch), drawRemark(found));
    activate(0);
    if (chooseOnArrival && matches.length) choose(matches[0]);
    chooseOnArrival = false;
  }

  /** @param {GraphMatch} match */
  function drawMatch(match) {
    const type = el("span", { class: "muted" }, match.op);
    return el("li", { role: "option", onpointerdown: () => choose(match) }, wholePath(match.name), type);
  }

  /** @param {GraphMatch} match */
  function choose(match) {
    input.blur();
    onChoose(match.name);
  }

  /** @param {number} wantedPosition */
  function activate(wantedPosition) {
    active = Math.min(Math.max(wantedPosition, 0), matches.length - 1);
    const options = list.querySelectorAll("[role=option]");
    options.forEach((option, position) => (option.ariaSelected = String(position === active)));
    options[active]?.scrollIntoView({ block: "nearest" });
  }

  /** @param {KeyboardEvent} event */
  function onKey(event) {
    if (event.key === "Enter" && searchedText !== typing.text()) chooseOnArrival = true;
    else if (event.key === "Enter" && matches[active]) choose(matches[active]);
    else if (event.key === "ArrowDown") activate(active + 1);
    else if (event.key === "ArrowUp") activate(active - 1);
    else return;
    event.preventDefault();
  }

  return { element: el("div", { class: "finder" }, input, list), update: typing.followUrl };
}

/**
 * The list's last line, if there are more matches than it shows, or none at all.
 * @param {GraphMatches} found
 */
function drawRemark({ count, nodes }) {
  if (count > nodes.length) return el("li", { class: "muted" }, `${integer(count - nodes.length)} more; keep typing`);
  return count === 0 && el("li", { class: "muted" }, NO_MATCH);
}
