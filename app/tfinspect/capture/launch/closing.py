"""The last words of `tfinspect run`: the findings, and the command that opens the dashboard.

They are worked out in another process, which loads no TensorFlow and runs none of the user's code.
"""

import os
import shutil
import sys
from contextlib import suppress

from tfinspect.capture import summary
from tfinspect.capture.summing_up import detached
from tfinspect.capture.upload.staging import with_urls

#: After this long the user is left to run `tfinspect check`.
_MOST_SECONDS = 30
#: Its arguments are the folder, the width and our `sys.path`.
_PROGRAM = f"""
import faulthandler, sys
faulthandler.dump_traceback_later({_MOST_SECONDS}, exit=True)
logdir, width, *sys.path[:] = sys.argv[1:]
sys.modules["tensorflow"] = None
from tfinspect.capture.launch.closing import print_findings
print_findings(logdir, int(width))
"""
_PACKAGES = os.path.dirname(os.path.dirname(os.path.dirname(os.path.dirname(__file__))))


def findings_text(logdir: str) -> str:
    """The lines to print, each with its newline."""
    width = min(max(shutil.get_terminal_size((120, 24)).columns, 60), 120)
    found = ""
    with suppress(OSError):  # The script may also have removed its working folder.
        script_folder = os.path.dirname(os.path.abspath(sys.argv[0] if sys.argv else ""))
        # A module of the script's may be named like one that we need.
        search_path = [path for path in map(os.path.abspath, sys.path) if path not in (script_folder, os.getcwd())]
        command = [sys.executable, "-I", "-c", _PROGRAM, logdir, str(width), *search_path, _PACKAGES]
        with detached.start(command) as output:
            found = output.read().decode(errors="replace")
    found = found or "tfinspect: the run was not checked. `tfinspect check` on its folder does that.\n"
    return f"{with_urls(found)}{summary.opening(logdir)}\n"


def print_findings(logdir: str, width: int) -> None:
    from tfinspect.queries.findings.check import check
    from tfinspect.queries.findings.text import findings_lines
    from tfinspect.queries.whole_run.pace import pace_lines
    from tfinspect.queries.workspace import open_workspace

    workspace = open_workspace(logdir)
    pace = [f"  {line}" for line in pace_lines(workspace)]
    heading = ["tfinspect: the whole run", *pace] if pace else []
    lines = [*heading, "", *findings_lines(check(workspace), width)]
    sys.stdout.buffer.write("".join(f"{line}\n" for line in lines).encode(errors="replace"))
