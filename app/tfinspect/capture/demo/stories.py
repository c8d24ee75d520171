"""What the demo trains: a script for each of the five questions, and one with nothing wrong."""

import re
import socket
from dataclasses import dataclass
from pathlib import Path

SCRIPTS = Path(__file__).with_name("scripts")


def written_by(pid: int) -> re.Pattern[str]:
    """Matches the paths, inside a story's folder, that its script and the recording write as this process."""
    host = re.escape(socket.gethostname())
    names = (
        rf"events\.out\.tfevents\.\d+\.({host}|.+\.{pid}\..+)",
        rf"\d+\.(.+\.)?{pid}\.(journal|\d+\.restore)",
        r"\.tfinspect-run|out_of_memory\.log|guard_\d{8}_\d{6}[._][^/]+|checkpoint(\.tmp[0-9a-f]+)?",
        r"(pretrained\.ckpt|ckpt-1)(\.index|\.data-\d+-of-\d+|_temp/[^/]+)",
        r"(plugins/profile|\.tracing-[^/]+/plugins/profile)/[^/]+/[^/]+\.xplane\.pb",
        r"__pycache__/[^/]+\.pyc",
    )
    return re.compile(rf"(train/|validation/)?({'|'.join(names)})")


@dataclass(frozen=True)
class Story:
    #: The name of its folder and of its script.
    name: str
    about: str
    #: For a script that is meant to fail, the id of the finding that says why.
    fails_with: str | None = None
    #: The modules in `scripts/` that it imports.
    imports: tuple[str, ...] = ("digits",)
    #: Options of `tfinspect run`.
    options: tuple[str, ...] = ()
    #: Where in its folder it is recorded.
    run: str = ""

    @property
    def files(self) -> list[str]:
        """The names of its script and of the modules that this imports."""
        return [f"{module}.py" for module in (self.name, *self.imports)]


#: The quickest to show a finding comes first. The last takes longest: an allocator waits 10 s before it gives up.
STORIES = (
    Story("wont_learn", "a classifier whose loss doesn't fall"),
    Story("not_a_number", "a model whose weights become NaN", fails_with="non-finite-weights", options=("--nan",)),
    Story("healthy", "a CNN with nothing wrong", imports=("digits", "cnn"), run="train"),
    Story("slow_input", "the same CNN, with slow steps", imports=("digits", "cnn")),
    Story("wont_restore", "a fine-tuning job whose checkpoint won't restore", fails_with="checkpoint-mismatch"),
    Story("memory_hog", "a custom loop that runs out of memory", fails_with="out-of-memory"),
)
