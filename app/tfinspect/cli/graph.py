"""`tfinspect graph`: the tree of a graph's scopes, or one node."""

from typing import TYPE_CHECKING, Annotated

import typer

from tfinspect.cli import options

if TYPE_CHECKING:
    from tfinspect.queries.graphs.outline import NodeOutline, ScopeOutline

_INDENT = "  "


def graph(
    path: options.Path,
    run: options.Run = None,
    name: Annotated[str | None, typer.Option("--graph", help="A graph, as `ls` names it. Default: the newest.")] = None,
    node: Annotated[str | None, typer.Option("--node", help="Show this node or scope.")] = None,
    depth: Annotated[
        int,
        options.whole_number(
            "--depth", least=1, help="How many levels of scopes, or of a node's inputs and recipients."
        ),
    ] = 1,
    top: options.Top = 0,
    as_json: options.Json = False,
) -> None:
    """Print a graph's scopes, or one node.

    A node comes with its inputs and recipients.
    """
    from tfinspect.cli.terminal import heading, print_json, warn
    from tfinspect.display.units import count
    from tfinspect.queries.graphs.outline import ScopeOutline, outline
    from tfinspect.queries.workspace import open_workspace

    answer = outline(open_workspace(path, "graph", warn), run, name, node, depth)
    if as_json:
        print_json(answer)
        return
    heading(answer.run, f"graph “{answer.graph}”: {count(answer.nodes, 'node')}")
    if isinstance(answer, ScopeOutline):
        _print_tree(answer, top)
    else:
        _print_node(answer)


def _print_tree(outline: "ScopeOutline", top: int) -> None:
    from tfinspect.cli.terminal import print_table

    table = []
    for row in outline.children:
        label = f"{row.label}/" if row.kind == "scope" else row.label
        parameters = f"{row.parameters:,}" if row.parameters else ""
        table.append((_INDENT * (row.depth - 1) + label, row.op, f"{row.nodes:,}", parameters))
    print_table(("Name", "Op or function", ">Nodes", ">Parameters"), table, top)


def _print_node(node: "NodeOutline") -> None:
    from tfinspect.cli.terminal import say

    say(f"{node.name} = {node.op}  {' '.join(node.output_shapes)}  {node.device}".rstrip())
    say(f"Attributes ({len(node.attributes)})")
    for key, value in node.attributes.items():
        say(f"{_INDENT}{key} = {value}")
    for title, direct, reached in (
        ("Inputs", node.inputs, node.upstream),
        ("Recipients", node.recipients, node.downstream),
    ):
        say(f"{title} ({len(direct)})")
        for other in reached:
            about = other.op or "not in the graph"
            if other.control:
                about += ", control"
            say(f"{_INDENT * other.depth}{other.name}  ({about})")
