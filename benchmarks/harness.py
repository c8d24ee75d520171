"""Whole-process measurements, and the environment that the peers run in."""

import atexit
import compileall
import os
import shutil
import statistics
import subprocess
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import cache
from importlib.metadata import version
from pathlib import Path
from typing import NamedTuple

import psutil
from playwright.sync_api import Browser, sync_playwright

from tests.support.chromium import FLAGS, find_chromium

ROOT = Path(__file__).resolve().parent.parent
SCRATCH = ROOT / "tmp" / "benchmarks"
ROUNDS = int(os.environ.get("ROUNDS", 5))
#: Our cache on disk. `compare` empties it before each round.
CACHE = SCRATCH / f"cache-{os.getpid()}"
os.environ["TFINSPECT_CACHE_DIR"] = str(CACHE)
atexit.register(shutil.rmtree, CACHE, ignore_errors=True)


class Measure(NamedTuple):
    seconds: float
    peak_mib: float

    def __str__(self) -> str:
        return f"{self.seconds:6.2f} s {self.peak_mib:5.0f} MiB"


@cache
def tfinspect() -> str:
    compileall.compile_dir(ROOT / "app", quiet=1)
    return str(Path(sys.executable).with_name("tfinspect"))


@cache
def peer_environment(*packages: str) -> Path:
    """The `bin` of an environment with just these packages, at the versions we test against, and compiled bytecode."""
    wanted = [f"{package}=={version(package)}" for package in packages]
    folder = SCRATCH / "-".join(["env", *wanted]).replace("==", "-")
    if not (folder / "ready").exists():
        uv = [sys.executable, "-m", "uv", "--quiet"]
        subprocess.run([*uv, "venv", "--clear", "--python", sys.executable, folder], check=True)
        subprocess.run([*uv, "pip", "install", "--compile-bytecode", "--python", folder, *wanted], check=True)
        (folder / "ready").touch()
    return folder / "bin"


@contextmanager
def chromium() -> Iterator[Browser]:
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=find_chromium(playwright), args=FLAGS)


def peak_mib(process: psutil.Process) -> float:
    """The sum of the high-water marks of a running process and its children (Linux)."""
    statuses = (Path(f"/proc/{p.pid}/status").read_text() for p in (process, *process.children(recursive=True)))
    return sum(int(status.partition("VmHWM:")[2].split()[0]) for status in statuses) / 1024


def completed(command: Sequence[str | Path], code: int = 0) -> Measure:
    """Run a command to its end. A small launcher starts it, since a child's peak memory begins at its parent's."""
    launcher = (
        "import resource, subprocess, sys, time; began = time.perf_counter();"
        f"assert subprocess.run(sys.argv[1:], stdout=subprocess.DEVNULL).returncode == {code};"
        "print(time.perf_counter() - began, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss / 1024)"
    )
    done = subprocess.run([sys.executable, "-c", launcher, *command], capture_output=True, text=True)
    if done.returncode:
        sys.exit(done.stderr)
    return Measure(*map(float, done.stdout.split()))


def stop(process: psutil.Popen) -> None:
    family = [process, *process.children(recursive=True)]
    process.terminate()
    for survivor in psutil.wait_procs(family, timeout=5)[1]:
        survivor.kill()


def until(condition: Callable[[], object], seconds: float = 120) -> float:
    """Wait for a condition, and return how long it took. Where asking is costly, it is done less often."""
    began = asked = time.perf_counter()
    while not condition():
        if time.perf_counter() - began > seconds:
            raise TimeoutError
        time.sleep(min(max(0.02, time.perf_counter() - asked), 0.1))
        asked = time.perf_counter()
    return time.perf_counter() - began


def medians(measures: Sequence[Measure]) -> Measure:
    return Measure(*map(statistics.median, zip(*measures, strict=True)))


def compare(
    title: str, ours: Callable[[], Measure], peer_name: str, peer: Callable[[], Measure], is_cached: bool = False
) -> None:
    """Run the two in turn, after one round that warms the page cache, and print the medians."""

    def our_turn() -> Measure:
        if not is_cached:
            shutil.rmtree(CACHE, ignore_errors=True)
        return ours()

    rounds = [(our_turn(), peer()) for _ in range(ROUNDS + 1)][1:]
    our, their = map(medians, zip(*rounds, strict=True))
    ratio = statistics.median(b.seconds / a.seconds for a, b in rounds)
    print(f"{title:30} {our}  {peer_name:18} {their}  {ratio:5.1f}x", flush=True)
