"""Fuzzes every parser with atheris: `python -m checks.fuzz [SECONDS [TARGET…]]`, by default a minute a target.

A parser may raise nothing but InputError, within 10 s and 2 GiB. Each input that reached new code is then shown in
every view. Inputs that fail are kept in tests/formats/data/crashes, where the tests replay them.
"""

import faulthandler
import hashlib
import os
import random
import re
import shutil
import subprocess
import sys
import tempfile
import traceback
import warnings
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
SAMPLES, CORPUS, CRASHES = ROOT / "tmp/fuzz/samples", ROOT / "tmp/fuzz/corpus", ROOT / "tests/formats/data/crashes"
_seen = set()


def attempt(name, data, function, folder):
    """A failure is kept once for each line that raises, and the search goes on."""
    try:
        function(folder)
    except Exception as error:
        frames = traceback.extract_tb(error.__traceback__)
        last = [frame for frame in frames if "/app/tfinspect/" in frame.filename or frame is frames[0]][-1]
        if (place := (type(error), last.filename, last.lineno)) not in _seen:
            _seen.add(place)
            (kept := CRASHES / f"{name}-{hashlib.sha1(data).hexdigest()[:8]}").write_bytes(data)
            print(f"FAILED {kept.name}: {Path(last.filename).name}:{last.lineno} {error!r:.150}", flush=True)


def fuzz(name, seconds, folder):
    import atheris

    with atheris.instrument_imports(include=["tfinspect"]):
        from tests.support.damage import TARGETS, mutate
        from tfinspect.formats.registry import FORMATS
        from tfinspect.logdir.opening import read_path
        from tfinspect.logdir.store import Store
        from tfinspect.model.problem import InputError
        from tfinspect.queries.checkpoints.values import describe_checkpoint

        for each in FORMATS.values():
            __import__(f"tfinspect.formats.{each.module}")

    def load(path):
        for source in (source for run in read_path(str(path)).runs.values() for source in run.sources):
            with suppress(InputError):
                model = getattr(Store(), source.kind)(source)
                if source.kind == "checkpoint":
                    describe_checkpoint(model, True)

    def one(data):
        write(data)
        attempt(name, data, load, folder)

    def mutator(data, most, seed):
        rng = random.Random(seed)
        return atheris.Mutate(data, most) if rng.random() < 0.3 else mutate(data, rng)[:most]

    write, seed = TARGETS[name].writer(SAMPLES, folder), TARGETS[name].seed(SAMPLES)
    (CORPUS / name).mkdir(parents=True, exist_ok=True)
    (CORPUS / name / "seed").write_bytes(seed)
    limits = f"-max_total_time={seconds}", "-timeout=10", "-rss_limit_mb=2048", f"-max_len={2 * len(seed) + 1000}"
    atheris.Setup(
        [name, str(CORPUS / name), *limits, f"-artifact_prefix={CRASHES / name}-"], one, custom_mutator=mutator
    )
    atheris.Fuzz()


def show(name, _, folder):
    from tests.support.damage import TARGETS
    from tests.support.tour import Tour

    write, tour = TARGETS[name].writer(SAMPLES, folder), Tour()
    for path in sorted((CORPUS / name).iterdir()):
        faulthandler.dump_traceback_later(30, exit=True)
        write(data := path.read_bytes())
        attempt(name, data, tour, folder)


def check(name, seconds):
    """The number of inputs tried, and whether none failed."""
    output, is_clean = "", True
    for stage in ("--fuzz", "--show"):
        with tempfile.TemporaryDirectory() as folder:
            command = [sys.executable, "-m", "checks.fuzz", stage, name, str(seconds), folder]
            done = subprocess.run(
                command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True, errors="replace"
            )
        output += done.stdout
        if done.returncode:
            is_clean = False
            print(f"{name} ended with {done.returncode}:\n{done.stdout[-1500:]}")
    failures, runs = re.findall("FAILED.*", output), sum(map(int, re.findall(r"Done (\d+) runs", output)))
    print(f"{name}: {runs:,} inputs, {len(os.listdir(CORPUS / name))} shown", *failures, sep="\n  ", flush=True)
    return runs, is_clean and not failures


def main(seconds="60", *names):
    from tests.support.damage import TARGETS
    from tests.support.samples import write_samples

    CRASHES.mkdir(exist_ok=True)
    if not (SAMPLES / "xplane_hosts").exists():
        shutil.rmtree(SAMPLES, ignore_errors=True)
        write_samples(SAMPLES)
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        runs, passed = zip(*pool.map(lambda name: check(name, int(seconds)), names or TARGETS), strict=True)
    print(f"{sum(runs):,} inputs; {sum(passed)} of {len(passed)} targets had no failure.")
    sys.exit(not all(passed))


if __name__ == "__main__":
    if stage := {"--fuzz": fuzz, "--show": show}.get("".join(sys.argv[1:2])):
        warnings.simplefilter("ignore")
        stage(sys.argv[2], sys.argv[3], Path(sys.argv[4]))
    else:
        main(*sys.argv[1:])
