"""A log directory of more runs than one batch has, with every way in which a rule looks at another run."""

import shutil

from tests.support import clusters
from tests.support.events import header, scalars, write
from tests.support.journals import write_journal
from tests.support.sweep import RECORDED
from tests.support.worker_journals import journals_of

EVENTS = "events.out.tfevents.1.host"


def write_losses(folder, value=lambda step: 1 / (1 + step)):
    write(folder / EVENTS, header() + scalars(range(30), value=value))


def write_hosts(folder):
    """A profile of three hosts, of which the last is slow. A long name makes each file large enough to send away."""
    hosts = [clusters.gpu_host(lambda gpu, step, ms=ms: clusters.data_parallel(ms)) for ms in (30, 31, 80)]
    for planes in hosts:
        planes["/host:CPU"]["padding"] = [clusters.timed("x" * 300_000, 0, 0.001)]
    return clusters.capture(folder, hosts)


def write_mixed_runs(folder):
    shutil.unpack_archive(RECORDED / "plain.tar.xz", folder / "sweep")
    shutil.unpack_archive(RECORDED.parent / "fit.tar.xz", folder / "fit")
    write_hosts(folder / "hosts")
    for number in range(60):
        write_losses(folder / f"many/{number}", float if number % 7 else lambda step: float("nan"))
    # Their folders come first and last, so the two workers of this training fall into different batches.
    slow_second = journals_of(lambda worker, step: {"input": 0.08 * worker})
    write_journal(folder / "a_host/worker_0", slow_second[0])
    write_journal(folder / "z_host/worker_1", slow_second[1])
    write(folder / "damaged" / EVENTS, header() + b"?" * 100 + scalars(range(9)))
    # These are no runs. Their problems are told in the order in which they are found, not in that of their names.
    for name in ("b/deep", "y"):
        (folder / name).mkdir(parents=True)
        (folder / name / "link").symlink_to("nowhere")
    write(folder / "notes/todo.txt", b"nothing")
