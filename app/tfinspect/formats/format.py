"""What is recorded about a file format: how to recognise it, which files belong together, and how to load it."""

from collections.abc import Callable
from dataclasses import dataclass
from importlib import import_module
from typing import Any

from tfinspect.formats.grouping import Grouper, each_alone
from tfinspect.formats.io.files import until_unreplaced
from tfinspect.formats.probe import Probe
from tfinspect.model.source import Kind, Source


@dataclass(frozen=True)
class Format:
    #: What `ls --json` calls it. Its loader is the function `load_<name>`, from a Source to the kind's model.
    name: str
    kind: Kind
    #: The module below `formats` that has the loader. It is imported when first needed, which keeps commands quick.
    module: str
    #: Whether a file is of this format. None for what is found otherwise, such as inside an event file.
    recognise: Callable[[Probe], bool] | None = None
    #: The same by the name alone, for what need not or can't be opened.
    recognise_name: Callable[[str], bool] | None = None
    group: Grouper = each_alone
    #: For a graph, counts the nodes in a file without loading it.
    count_nodes: Callable[[str], int] | None = None
    #: From this size on, the server parses it in a process of its own. Below it, starting one would take longer.
    worker_bytes: float = 256 << 10
    #: Whether it holds one traced step, which can be merged with a run's others.
    is_one_step: bool = False
    #: Whether a question that names no source means one of this format, rather than a newer one of another.
    is_preferred: bool = False
    #: Whether it is only ever appended to. Its module then also has `read_on_<name>`, which reads just what is new.
    grows: bool = False

    def load(self, source: Source) -> Any:
        module = import_module(f"tfinspect.formats.{self.module}")
        return getattr(module, f"load_{self.name}")(source)

    def read_on(self, earlier: Any, source: Source) -> Any:
        """The model of a file that has grown, given that of an earlier version. None if it must be loaded afresh."""
        module = import_module(f"tfinspect.formats.{self.module}")
        return until_unreplaced(lambda: getattr(module, f"read_on_{self.name}")(earlier, source))
