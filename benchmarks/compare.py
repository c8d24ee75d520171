"""How often `compare --max-slowdown 25%` is right about runs that are recorded now."""

import subprocess
import sys
import tempfile
from pathlib import Path

import orjson

ROUNDS = 6


def record(case: str, folder: Path) -> Path:
    command = [sys.executable, "-m", "tests.recorded.record", "--into", str(folder), case]
    subprocess.run(command, check=True, capture_output=True)
    return folder


def compare(before: Path, after: Path) -> tuple[bool, float, str]:
    command = [sys.executable, "-m", "tfinspect", "compare", str(before), str(after), "--max-slowdown", "25%", "--json"]
    done = subprocess.run(command, capture_output=True)
    answer = orjson.loads(done.stdout)
    return done.returncode == 0, answer["step"]["change"], answer["headline"]


if __name__ == "__main__":
    same, wider = [], []
    for _ in range(ROUNDS):
        with tempfile.TemporaryDirectory() as scratch:
            base, again, wide = (record(case, Path(scratch, case)) for case in ("fit", "fit_again", "fit_wider"))
            same.append(compare(base, again))
            wider.append(compare(base, wide))
    right = sum(passed for passed, _, _ in same), sum(not passed and "conv2d_4" in line for passed, _, line in wider)
    for title, number, results in (
        ("The same script passes", right[0], same),
        ("The wider layer fails and is named", right[1], wider),
    ):
        changes = [change for _, change, _ in results]
        print(f"{title}: {number} of {ROUNDS}; step time {min(changes):+.0%} to {max(changes):+.0%}")
