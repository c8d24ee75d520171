from typing import Annotated, Any

import typer

from tfinspect.cli import options


def graph(
    path: options.Path,
    run: options.Run = None,
    name: Annotated[str | None, typer.Option("--graph", help="A graph, as `ls` names it. Default: the newest.")] = None,
    node: Annotated[str | None, typer.Option("--node", help="Show this node, its inputs and recipients.")] = None,
    as_json: options.Json = False,
) -> None:
    """Print a graph's top-level scopes, or one node."""
    from tfinspect.analysis.scopes import build_hierarchy
    from tfinspect.analysis.units import count
    from tfinspect.cli.reading import read_source
    from tfinspect.cli.terminal import print_json, print_table, say
    from tfinspect.logdir.graphs import describe_node, describe_scope, find_node
    from tfinspect.logdir.store import Store

    chosen, source = read_source(path, "graph", run, name)
    model = Store().graph(source)
    answer: dict[str, Any] = {"run": chosen.name, "graph": source.name, "nodes": len(model.names)}
    if node is None:
        answer["children"] = describe_scope(model, build_hierarchy(model), "", path)["children"]
    else:
        answer |= describe_node(model, find_node(model, node, path))
    if as_json:
        print_json(answer)
        return
    say(f"Run {chosen.name}, graph “{source.name}”: {count(len(model.names), 'node')}")
    if node is None:
        rows = [
            (child["label"] + "/" * (child["kind"] == "scope"), child.get("op", child["kind"]), child.get("nodes", 1))
            for child in answer["children"]
        ]
        print_table(("Name", "Op", ">Nodes"), rows)
    else:
        _print_node(answer)


def _print_node(node: dict[str, Any]) -> None:
    from tfinspect.cli.terminal import say

    say(f"{node['name']} = {node['op']}  {' '.join(node['output_shapes'])}  {node['device']}".rstrip())
    say(f"Attributes ({len(node['attributes'])})")
    for key, value in node["attributes"].items():
        say(f"  {key} = {value}")
    for title, neighbours in (("Inputs", node["input_details"]), ("Recipients", node["recipient_details"])):
        say(f"{title} ({len(neighbours)})")
        for other in neighbours:
            say(f"  {other.name}  ({other.op or 'not in the graph'}{', control' * other.control})")
