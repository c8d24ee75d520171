"""Each job at its size and at ten times that, and the memory that a point and an image take."""

from collections.abc import Callable
from functools import partial

import psutil

from benchmarks import inputs
from benchmarks.harness import Measure, chromium, completed, medians, tfinspect, until
from benchmarks.serving import HTTP, OURS

POINTS = inputs.RUNS * inputs.TAGS * inputs.STEPS


def tenfold(title: str, measure: Callable[[int], Measure]) -> None:
    small, large = (medians([measure(scale) for _ in range(4)][1:]) for scale in (1, 10))
    growth = f"{large.seconds / small.seconds:4.1f}x the time, {large.peak_mib / small.peak_mib:4.1f}x the memory"
    print(f"{title:24} {small}  tenfold {large}  {growth}", flush=True)


def scalars(name: str, scale: int) -> Measure:
    folder = getattr(inputs, name)() if scale == 1 else inputs.repeated(name, scale)
    return OURS.all_scalars(folder, inputs.RUNS, inputs.STEPS * scale)


def resident_bytes(folder) -> int:
    with OURS.launched(folder) as (url, process):
        until(lambda: not HTTP.get(f"{url}/api/v1/runs").json()["loading"])
        HTTP.get(f"{url}/api/v1/openapi.json")  # With it, all the code is loaded.
        return psutil.Process(process.pid).memory_info().rss


def main() -> None:
    for name in ("tensor_scalars", "simple_values", "mixed_summaries"):
        tenfold(name, partial(scalars, name))
    tenfold("small_runs", lambda n: OURS.all_scalars(inputs.small_runs(1000 * n), 1000 * n, inputs.SMALL_STEPS))
    tenfold("cpu_profile", lambda n: completed([tfinspect(), "ops", inputs.cpu_profile(n), "--json"]))
    tenfold("gpu_profile", lambda n: completed([tfinspect(), "ops", inputs.gpu_profile(1000 * n), "--json"]))
    with chromium() as browser:
        tenfold("graph", lambda n: OURS.first_picture(browser, inputs.graph(n)))
    tenfold("checkpoint", lambda n: completed([tfinspect(), "ckpt", "ls", inputs.checkpoint(256 * n) / "ckpt"]))
    few = resident_bytes(inputs.small_runs(4))
    many = resident_bytes(inputs.repeated("tensor_scalars", 10))
    print(f"A point takes {(many - few) / (10 * POINTS):.1f} bytes of the server's memory")
    print(f"400 MB of images take {(resident_bytes(inputs.images()) - few) / 2**20:.0f} MiB")


if __name__ == "__main__":
    main()
