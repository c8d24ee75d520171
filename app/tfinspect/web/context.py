"""The long-lived parts of a running server, which every request shares."""

import asyncio

from tfinspect.logdir.library import Library
from tfinspect.logdir.store import Store
from tfinspect.logdir.watcher import Watcher
from tfinspect.logdir.workers import LocalWorkers
from tfinspect.queries.workspace import Workspace
from tfinspect.web.settings import Settings
from tfinspect.web.tensorboard.child import TensorBoardChild

WHERE = "The log directory"


class Context:
    """The runs and their watcher, the store of loaded files, the worker processes, and TensorBoard."""

    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self.workers = LocalWorkers()
        self.library = Library(settings.roots, self.workers.run)
        self.watcher = Watcher(self.library, settings.poll_seconds)
        self.store = Store(settings.cluster or self.workers, settings.cache_bytes, keeps_gil_free=True)
        self.tensorboard = TensorBoardChild(self.library, settings.fast_tensorboard) if settings.tensorboard else None
        #: Whether the server is stopping.
        self.closing = False

    def workspace(self) -> Workspace:
        """The runs as they are now. A request gives names, and a name leads only to what discovery found."""
        return Workspace(
            self.library.state, self.store, WHERE, cluster=self.settings.cluster, roots=self.settings.roots
        )

    def logdir_of(self, run: str) -> str:
        """The path of the log directory in which a run of this name would lie."""
        for root in self.settings.roots:
            if not root.name or f"{run}/".startswith(f"{root.name}/"):
                return root.path
        return WHERE

    def refuse_work(self) -> None:
        """Ends live updates and long parses, which a server that stops would otherwise wait for."""
        self.closing = True
        self.workers.close()
        if self.settings.cluster:
            self.settings.cluster.close()

    async def close(self) -> None:
        """Stops TensorBoard and the watcher."""
        if self.tensorboard:
            await self.tensorboard.stop()
        await asyncio.to_thread(self.watcher.stop)
