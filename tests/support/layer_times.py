"""Reads each layer's time off every route that shows it, and lists where they disagree."""

import csv
import io
import re
from collections import defaultdict
from html import unescape
from urllib.parse import parse_qsl, urlsplit

import pytest

from tfinspect.display.units import duration, percent

#: How many of a profile's slowest layers are asked about one by one.
LAYERS = 4


class Comparison:
    """`counts` says how many numbers each place was compared in, and `faults` has those that differed."""

    def __init__(self, server):
        self.server, self.api = server, server.api
        self.counts, self.faults = defaultdict(int), []

    def expect(self, place, about, got, wanted):
        self.counts[place] += 1
        if got != (wanted if isinstance(wanted, str) else pytest.approx(wanted, rel=1e-6, abs=1e-3)):
            self.faults.append(f"{place}, {about}: {got} is not {wanted}")

    def of_run(self, run):
        """Compares the run's usual profile, over all of it and over the steps that findings judge."""
        found = [
            finding for finding in self.api("findings", run=run["name"])["findings"] if finding["run"] == run["name"]
        ]
        for finding in found:
            self._finding(finding)
        names = {"run": run["name"], "profile": usual_profile(run)}
        outline = self.api("profile", **names)
        for steps in ("", "ordinary") if outline["ordinary_steps"] else ("",):
            self._pages(run, names | {"steps": steps})
        self._report(names | {"steps": "ordinary" if outline["ordinary_steps"] else ""})
        if outline["steps"]:
            self._each_step(names, outline)

    def _pages(self, run, chosen):
        table = self.api("ops", **chosen, by="layer")
        steps = len(table["steps"])
        rows = {row["name"]: row for row in table["layers"]}
        a_step = {name: row["per_step_us"] if steps else row["total_us"] for name, row in rows.items()}
        text = self.server.http.get("api/v1/ops/csv", params=chosen | {"by": "layer"}).text
        for row in csv.DictReader(io.StringIO(text)):
            self.expect("CSV", (chosen, row["name"]), float(row["per_step_us"] or row["total_us"]), a_step[row["name"]])
        slowest = sorted((name for name in rows if a_step[name] and name[0] != "("), key=lambda name: -a_step[name])
        for name in slowest[:LAYERS]:
            about = chosen, name
            inside = [other for other in rows if f"{other}/".startswith(f"{name}/")]
            panel = self.api("ops/layer", **chosen, node=name)["layer"]
            self.expect("panel", about, panel["total_us"], sum(a_step[other] for other in inside))
            self.expect("panel", about, panel["forward_us"] + panel["backward_us"], panel["total_us"])
            for graph in graphs_of(run):
                self._graph(chosen | {"graph": graph}, panel, sum(a_step.values()))
            if not chosen["steps"] and name == slowest[0]:
                self._timeline(chosen, name, sum(rows[other]["total_us"] for other in inside))
        self._source(chosen, sum(a_step.values()), {name: a_step[name] for name in slowest[:LAYERS]})

    def _graph(self, chosen, panel, all_us):
        """A graph of ops has a scope for each pass of a layer, and Keras's own graph has one node for both."""
        name, about = panel["name"], (chosen, panel["name"])
        costs = self.api("graph/node/costs", **chosen, node=name)
        self.expect("Graph", about, costs["time"]["total"], all_us)
        if costs["scope"] is None:  # An early model names a layer's last op like its scope.
            node_us, costs = costs["time"]["value"], self.api("graph/node/costs", **chosen, node=f"{name}/")
            if costs["scope"] != name:
                self.expect("Graph", about, node_us, panel["total_us"])
                return
        self.expect("Graph", about, costs["time"]["value"] - costs["other_us"], panel["forward_us"])
        if panel["backward_us"] and panel["forward_us"]:
            self.expect("Graph", about, costs["only_pass"], "forward")
        scopes = [f"gradient_tape/{name}", f"gradients/{name}", f"gradients/{name}_grad"]
        found = [(scope, self.api("graph/node/costs", **chosen, node=scope)) for scope in scopes]
        if times_us := [costs["time"]["value"] for scope, costs in found if costs["scope"] == scope]:
            self.expect("Graph's gradient", about, sum(times_us), panel["backward_us"])

    def _timeline(self, chosen, name, total_us):
        """It finds a slice of the layer, and a range over all of it has the table's time."""
        names = {"run": chosen["run"], "profile": chosen["profile"]}
        longest = self.api("timeline/slice", **names, node=name)["slice"]
        self.expect("Timeline", (chosen, name), f"{longest['layer']}/"[: len(name) + 1], f"{name}/")
        end_ns = self.api("profile", **names)["end_ns"] + 1
        in_range = self.api("ops/layer", **names, node=name, start_ns=0, end_ns=end_ns)["layer"]
        self.expect("Timeline", (chosen, name), in_range["total_us"], total_us)

    def _source(self, chosen, all_us, layers_us):
        """A line that made just one layer has that layer's two passes, and its update."""
        source = self.api("source", **chosen)
        total = source["total"]
        self.expect("Source", chosen, total["per_step_us"] if source["step_count"] else total["total_us"], all_us)
        by_line = {(row["file"], row["line"]): row for row in self.api("ops", **chosen, by="line")["lines"]}
        for line in source["lines"]:
            row = by_line.get((line["file"], line["line"]), {})
            self.expect("Source", (chosen, line["line"]), line["per_step_us"], row.get("per_step_us") or 0)
        if not source["lines"] or not chosen["steps"]:
            return
        layer_of = {op["name"]: op["layer"] for op in self.api("ops", **chosen)["ops"]}
        for name, time_us in layers_us.items():
            found = self.api("source/op", run=chosen["run"], profile=chosen["profile"], node=name)["found"]
            line = found and self.api("source/line", **chosen, file=found["file"], line=found["line"])
            if line and {layer_of[op["name"]] for op in line["ops"] if op["total_us"]} <= {name, "(optimizer)"}:
                passes_us = (line["forward_us"] + line["backward_us"]) / line["step_count"]
                self.expect("Source's line", (chosen, name), passes_us, time_us)

    def _each_step(self, names, outline):
        """The mean is that of the single steps."""
        if len(outline["steps"]) > 20:
            return
        summed = defaultdict(float)
        for step in outline["steps"]:
            for row in self.api("ops", **names, by="layer", steps=step["name"])["layers"]:
                summed[row["name"]] += row["total_us"]
        for row in self.api("ops", **names, by="layer")["layers"]:
            self.expect("steps", (names, row["name"]), row["per_step_us"], summed[row["name"]] / len(outline["steps"]))

    def _report(self, chosen):
        report = self.server.http.get("api/v1/report", params={"run": chosen["run"]}).text
        table = re.search(r"<th>(Layer|Op)</th><th class=\"number\">Summed.*?</table>", report, re.DOTALL)
        if table is None or table[1] != "Layer":
            return
        cells = [re.findall(r"<td[^>]*>([^<]*)</td>", row) for row in table[0].split("<tr>")[1:]]
        shown = {unescape(name): (time, share) for name, time, _, share in cells}
        rows = sorted(self.api("ops", **chosen, by="layer")["layers"], key=lambda row: -row["total_us"])
        for row in rows[: len(shown)]:
            time_us = row["total_us"] if row["per_step_us"] is None else row["per_step_us"]
            wanted = duration(time_us), percent(row["share"])
            self.expect("report", (chosen, row["name"]), str(shown.get(row["name"])), str(wanted))

    def _finding(self, finding):
        """What a finding says of “each step” is what its link opens on."""
        link = urlsplit(finding["link"])
        asked = dict(parse_qsl(link.query))
        said = re.search(r"(\d+%) of (?:each step|the \w+ \w+ step,) of ([\d.]+ \w+)", finding["message"])
        view, about = link.path.removeprefix("./"), finding["link"]
        if said is None or view not in ("ops", "timeline", "input"):
            return
        chosen = {name: asked[name] for name in ("run", "profile", "steps") if name in asked}
        if view == "input":
            page = self.api("input", **chosen)
            figures = page["whole_run"] or {"step_us": page["step_us"], "wait_share": page["wait_us"] / page["step_us"]}
            shown = percent(figures["wait_share"]), duration(figures["step_us"])
            self.expect("finding", about, str(shown), str(said.groups()))
            return
        outline = self.api("profile", **chosen)
        steps = [outline["steps"][position] for position in outline["chosen_steps"]]
        all_us = sum(step["duration_us"] for step in steps)
        self.expect("finding", about, duration(all_us / len(steps)), said[2])
        if part := {"input-bound": "input_us", "device-idle": "idle_us"}.get(finding["id"]):
            self.expect("finding", about, percent(sum(step[part] for step in steps) / all_us), said[1])
        if finding["id"] == "dominant-op":
            (row,) = (row for row in self.api("ops", **chosen)["ops"] if row["name"] == asked["node"])
            self.expect("finding's op", about, finding["measurements"]["op_us"], row["per_step_us"])
            self.expect("finding's op", about, percent(row["step_share"]), said[1])
        if finding["id"] == "dominant-layer":
            lines = self.api("ops", **chosen, by="line")["lines"]
            (row,) = (row for row in lines if (row["file"], row["line"]) == (finding["file"], finding["line"]))
            self.expect("finding's layer", about, percent(row["step_share"]), said[1])
            for phase in ("forward_us", "backward_us", "update_us"):
                self.expect("finding's layer", about, finding["measurements"].get(phase, 0), row[phase] / len(steps))


def usual_profile(run):
    """The profile that the pages open on."""
    newest = next((profile for profile in run["profiles"] if profile["default"]), run["profiles"][0])
    return "*" if newest["tagged"] and sum(profile["tagged"] for profile in run["profiles"]) > 1 else newest["name"]


def graphs_of(run):
    """The graph that the page opens on."""
    return [graph["name"] for graph in run["graphs"] if graph["default"]]
