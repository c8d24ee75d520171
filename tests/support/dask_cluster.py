"""A real Dask cluster on 127.0.0.1, started by Dask's own commands."""

import json
import os
import subprocess
import sys
from pathlib import Path

from distributed import Client

from tests.support.programs import wait_for

_ROOT = Path(__file__).parents[2]
_PYTHON_PATH = f"{_ROOT / 'app'}{os.pathsep}{_ROOT}"
_ONLY_THIS_MACHINE = ("--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0")


class DaskCluster:
    """No worker is started again by itself, and a task is given up once it has killed two. They work in `folder`."""

    def __init__(self, folder, port=0):
        self.folder = folder
        self._workers = []
        file = folder / "scheduler.json"
        file.unlink(missing_ok=True)
        self.scheduler = self._start("scheduler", "--port", port, "--scheduler-file", file)
        wait_for(lambda: file.exists() and file.read_text().endswith("}"))
        self.address = json.loads(file.read_text())["address"]
        self.client = Client(self.address, set_as_default=False, timeout=20)

    def have_workers(self, count, python_path=_PYTHON_PATH):
        """Starts or kills workers until there are this many."""
        self._workers = [worker for worker in self._workers if worker.poll() is None]
        for worker in self._workers[count:]:
            worker.kill()
            worker.wait()
        wait_for(lambda: len(self.client.nthreads()) == min(count, len(self._workers)))
        options = ("--no-nanny", "--nthreads", 1, "--local-directory", self.folder)
        while len(self._workers) < count:
            self._workers.append(self._start("worker", self.address, *options, PYTHONPATH=str(python_path)))
        wait_for(lambda: len(self.client.nthreads()) == count)
        return self

    def tasks_given(self):
        """How many tasks the scheduler has been given so far."""
        return self.client.run_on_scheduler(lambda dask_scheduler: dask_scheduler.n_tasks)

    def stop(self):
        self.client.close(timeout=2)
        for process in (*self._workers, self.scheduler):
            process.kill()
            process.wait()

    def _start(self, role, *arguments, **environment):
        command = [sys.executable, "-m", f"distributed.cli.dask_{role}", *map(str, arguments), *_ONLY_THIS_MACHINE]
        environment |= {"DASK_DISTRIBUTED__SCHEDULER__ALLOWED_FAILURES": "1"}
        return subprocess.Popen(command, cwd=self.folder, env=os.environ | environment, stderr=subprocess.DEVNULL)
