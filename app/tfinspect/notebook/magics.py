"""`%tfinspect` and `%%tfinspect_run`, which `%load_ext tfinspect` adds to IPython."""

import ast
import linecache
import os
import shlex
from argparse import Namespace
from collections.abc import Callable
from typing import Any

from IPython.core.error import UsageError
from IPython.core.magic_arguments import MagicArgumentParser
from IPython.display import display

from tfinspect.capture.launch.cell import Cell, is_being_recorded
from tfinspect.capture.launch.settings import RunOptions
from tfinspect.capture.schedule import parse_steps
from tfinspect.capture.whole_run.source_lines import withhold_source
from tfinspect.capture.whole_run.stacks import users_line
from tfinspect.display.output import printable
from tfinspect.logdir.roots import parse_roots
from tfinspect.model.problem import InputError

_DEFAULT_LOGDIR = os.path.join("tmp", "summary")
_LEAST_HEIGHT = 200


class Magics:
    def __init__(self, shell: Any) -> None:
        self._shell = shell
        #: The number of each recorded cell, by its file.
        self._numbers: dict[str, int] = {}

    def register(self) -> None:
        self._shell.register_magic_function(self.dashboard, "line", "tfinspect")
        self._shell.register_magic_function(self.run, "cell", "tfinspect_run")

    def dashboard(self, line: str) -> None:
        """Shows the dashboard below the cell.

        %tfinspect [--logdir [NAME=]PATH]... [--height PIXELS]
        """
        from tfinspect.notebook.dashboard import dashboard_for
        from tfinspect.notebook.rendering import dashboard_html

        parser = MagicArgumentParser("%tfinspect")
        parser.add_argument("--logdir", action="append")
        parser.add_argument("--height", type=int, default=720)
        options = _parse(parser, line)
        try:
            dashboard = dashboard_for(parse_roots(options.logdir or [_DEFAULT_LOGDIR]))
        except InputError as error:
            raise UsageError(printable(str(error))) from None
        _show(dashboard_html(dashboard, max(options.height, _LEAST_HEIGHT)), f"tfinspect is at {dashboard.url}")

    def run(self, line: str, cell: str) -> Any:
        """Runs the cell as it is, records its training in a new folder, and shows what is wrong with that.

        %%tfinspect_run [--logdir DIR_OR_URL] [--name NAME] [--profile-steps FIRST:END] [--no-source]
        """
        __tracebackhide__ = True  # IPython leaves such a frame out of the user's tracebacks.
        source = self._shell.transform_cell(f"#\n{cell}")  # The first line stands for the magic's, so the numbers fit.
        file = self._file_for(source)
        work = self._compiled(source, file)
        recording = _recording_for(line, file)
        _withhold_wrapper()
        try:
            with recording:
                return work()
        finally:
            self._show_findings(recording)

    def _file_for(self, source: str) -> str:
        """Keeps the source as a file that only Python's cache has. Findings name it, so it is such as `cell_3.py`."""
        # IPython's versions count `execution_count` on at different moments, but this is the number beside the cell.
        number = self._shell.displayhook.prompt_count
        own_name = self._shell.compile.cache(source, number, raw_code=source)
        file = os.path.abspath(os.path.join(own_name.removesuffix(".py"), f"cell_{number}.py"))
        linecache.cache[file] = (len(source), None, source.splitlines(keepends=True), file)
        self._numbers[file] = number
        return file

    def _compiled(self, source: str, file: str) -> Callable[[], Any]:
        """A function that runs the cell among the notebook's variables, and returns its last expression's value."""
        shell = self._shell
        tree = shell.transform_ast(shell.compile.ast_parse(source, file))
        last = tree.body.pop() if tree.body and isinstance(tree.body[-1], ast.Expr) else None
        statements = shell.compile(tree, file, "exec")
        expression = shell.compile(ast.Expression(last.value), file, "eval") if last else None

        def work() -> Any:
            __tracebackhide__ = True
            exec(statements, shell.user_global_ns, shell.user_ns)
            return eval(expression, shell.user_global_ns, shell.user_ns) if expression else None

        return work

    def _show_findings(self, recording: Cell) -> None:
        from tfinspect.notebook.answers import check
        from tfinspect.notebook.rendering import cell_html
        from tfinspect.queries.findings.text import findings_lines

        logdir = recording.folder.path_if_used()
        try:
            if logdir is None:
                print("tfinspect: nothing was recorded: no step of a training ran in this cell.")
                return
            answer = check(logdir)
        except InputError as error:
            print(printable(f"tfinspect: the run was not checked: {error}"))
            return
        finally:
            url = _finish_upload(recording)
        logdir = url or logdir
        text = "\n".join([*findings_lines(answer, 120), printable(f"Recorded in {logdir}")])
        _show(cell_html(answer, logdir, self._cell_name), text)

    def _cell_name(self, file: str) -> str | None:
        """Such as `Cell In[3]`, if this file stands for a cell."""
        if file in self._numbers:
            return f"Cell In[{self._numbers[file]}]"
        name = self._shell.compile.format_code_name(file)
        return " ".join(name) if name else None


def _finish_upload(recording: Cell) -> str | None:
    """The run's URL, if it is in a bucket now. A notebook may not show what the uploader prints."""
    if recording.upload is None:
        return None
    recording.upload.finish()
    if recording.upload.url is None:
        command = f"tfinspect upload {shlex.quote(recording.folder.staging)}"
        print(printable(f"tfinspect: not all of the run is uploaded. To upload the rest: {command}"))
    return recording.upload.url


def _withhold_wrapper() -> None:
    """IPython turns the cell into one call that has all of it as a string. That is no code of the user's to keep."""
    caller = users_line()
    if caller and linecache.getline(caller.file, 1).startswith("get_ipython().run_cell_magic("):
        withhold_source(caller.file)


def _recording_for(line: str, file: str) -> Cell:
    parser = MagicArgumentParser("%%tfinspect_run")
    parser.add_argument("--logdir", default=_DEFAULT_LOGDIR)
    parser.add_argument("--name", default="cell")
    parser.add_argument("--profile-steps")
    parser.add_argument("--no-source", action="store_true")
    options = _parse(parser, line)
    if is_being_recorded():
        raise UsageError("This process is being recorded already. Leave %%tfinspect_run out.")
    try:
        if options.profile_steps is not None:
            parse_steps(options.profile_steps)
        chosen = RunOptions(options.profile_steps, keeps_source=not options.no_source)
        return Cell(file, options.logdir, options.name, chosen)
    except (ValueError, InputError) as error:
        raise UsageError(printable(str(error))) from None


def _parse(parser: MagicArgumentParser, line: str) -> Namespace:
    """Splits the line as a shell would. A backslash stays, since a path on Windows has them."""
    words = shlex.shlex(line, posix=True)
    words.whitespace_split = True
    words.escape = words.commenters = ""
    try:
        return parser.parse_args(list(words))
    except ValueError as error:
        raise UsageError(f"{error}: {line}") from None


def _show(html: str, text: str) -> None:
    display({"text/html": html, "text/plain": text}, raw=True)
