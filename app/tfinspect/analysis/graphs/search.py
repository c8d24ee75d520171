"""Finds nodes and scopes by name, type or pattern."""

import fnmatch
import re

from tfinspect.analysis.graphs.atlas import Atlas
from tfinspect.analysis.graphs.purposes import Purpose


def search(atlas: Atlas, text: str) -> list[tuple[str, str]]:
    """The name and op of each match, the best first. `*` and `?` make a pattern, and `op:` looks at types only."""
    wanted = text.strip().lower()
    by_type, wanted = wanted.startswith("op:"), wanted.removeprefix("op:").strip()
    pattern = re.compile(fnmatch.translate(f"*{wanted}*"))
    is_pattern, graph = bool(re.search(r"[*?\[]", wanted)), atlas.graph

    def matches(name: str) -> bool:
        return bool(pattern.match(name.lower())) if is_pattern else wanted in name.lower()

    types = set(filter(matches, set(graph.ops)))
    found = [
        pair
        for pair in zip(graph.names, graph.ops, strict=True)
        if pair[1] in types or (not by_type and matches(pair[0]))
    ]
    if not by_type:
        for scope in atlas.hierarchy.scopes.values():
            if scope.id and (name := scope.id[:-1]) not in graph.index and matches(name):
                purpose = atlas.purposes[scope.first_rank : scope.end_rank].min()
                found.append((name, "variables" if purpose == Purpose.STATE else "scope"))
    return sorted(
        found,
        key=lambda pair: (
            not pair[0].lower().endswith(wanted),
            pair[1].lower() != wanted,
            pair[1] == "variables",
            len(pair[0]),
        ),
    )
