"""Runs tfinspect's commands and its server."""

import io
import json
import os
import re
import subprocess
import sys
import tempfile
import time
import warnings
from unittest.mock import patch

import httpx
import psutil

COMMAND = [sys.executable, "-m", "tfinspect"]
_ONLY_READ_AND_PRINT = (
    "check",
    "ckpt",
    "compare",
    "experiments",
    "graph",
    "input",
    "ls",
    "memory",
    "nan",
    "ops",
    "report",
    "scalars",
    "trace",
)


def run(*arguments, code=0, **options):
    """Runs a command, and checks its exit code.

    Starting Python takes most of a command's time, so one that only reads and prints is called in this process. It gets
    its own with any of `subprocess.run`'s `options`, or through `run_process`.
    """
    if options or not arguments or arguments[0] not in _ONLY_READ_AND_PRINT:
        return run_process(*arguments, code=code, **options)
    done = _call_main(list(map(str, arguments)))
    assert done.returncode == code, done.stderr
    return done


def _call_main(arguments):
    """What a process would give. Python's warnings, which pytest would keep for itself, are added to stderr."""
    from tfinspect.cli.main import main

    stdout, stderr = (io.TextIOWrapper(io.BytesIO(), "utf-8", write_through=True) for _ in range(2))
    code = 0
    with (
        patch.multiple(sys, argv=["tfinspect", *arguments], stdout=stdout, stderr=stderr),
        patch("gc.set_threshold"),  # It would outlast the command.
        warnings.catch_warnings(record=True) as caught,
    ):
        warnings.simplefilter("always", RuntimeWarning)
        try:
            main()
        except SystemExit as ended:
            code = ended.code or 0
    for each in caught:
        if issubclass(each.category, RuntimeWarning | UserWarning):
            stderr.write(warnings.formatwarning(each.message, each.category, each.filename, each.lineno))
    printed = [stream.buffer.getvalue().decode() for stream in (stdout, stderr)]
    return subprocess.CompletedProcess(arguments, code, *printed)


def run_process(*arguments, code=0, **options):
    """Runs a command as its users do, and checks its exit code."""
    done = subprocess.run([*COMMAND, *map(str, arguments)], capture_output=True, text=True, timeout=240, **options)
    assert done.returncode == code, done.stderr
    assert "Traceback" not in done.stderr
    return done


def run_json(*arguments, code=0):
    return json.loads(run(*arguments, "--json", code=code).stdout, parse_constant=_refuse)


def _refuse(constant):
    raise AssertionError(f"{constant} is not JSON")


def wait_for(condition, seconds=60):
    """The first true value of `condition()`. The limit only ends a hang; it measures nothing."""
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, "gave up waiting"
        time.sleep(0.03)
    return result


class Server:
    def __init__(self, *arguments, env=None, port=0, command="serve"):
        self._errors = tempfile.TemporaryFile("w+")  # noqa: SIM115
        self.process = subprocess.Popen(
            [*COMMAND, command, *map(str, arguments), *([] if port is None else ["--port", str(port)])],
            stdout=subprocess.PIPE,
            stderr=self._errors,
            text=True,
            env=os.environ | (env or {}),
        )
        found = re.search(r"http://\S+", self.process.stdout.readline())
        assert found, self.errors()
        self.printed_url = found[0]
        self.port = httpx.URL(found[0]).port
        self.url = f"http://127.0.0.1:{self.port}{httpx.URL(found[0]).path}"
        self.http = httpx.Client(base_url=self.url, trust_env=False, timeout=120)

    def api(self, path, **parameters):
        response = self.http.get(f"api/v1/{path}", params=parameters)
        assert response.status_code == 200, response.text
        return response.json()

    def loaded(self):
        wait_for(lambda: not self.api("runs")["loading"])
        return self

    def runs(self):
        return {run["name"]: run for run in self.api("runs")["runs"]}

    def listening(self):
        """Every socket on which it or one of its descendants takes connections or datagrams."""
        process = psutil.Process(self.process.pid)
        sockets = [found for each in (process, *process.children(True)) for found in each.net_connections("all")]
        return [found for found in sockets if found.laddr and not found.raddr]

    def errors(self):
        """What it has written to stderr. A seek would also move the place where it writes next."""
        descriptor = self._errors.fileno()
        return os.pread(descriptor, os.fstat(descriptor).st_size, 0).decode(errors="replace")

    def stop(self):
        self.http.close()
        self.process.terminate()
        self.process.wait(30)
        self.process.stdout.close()
        with self._errors:
            assert "Traceback" not in self.errors(), self.errors()
