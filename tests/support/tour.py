"""Asks the API, inside this process, for all that the pages show of a folder."""

import asyncio

import httpx

from tfinspect.logdir.roots import parse_roots
from tfinspect.web.api.app import create_api
from tfinspect.web.context import Context
from tfinspect.web.settings import Settings


class Tour:
    """Each answer is JSON or a refusal. Any other failure is raised."""

    def __init__(self):
        self._app = create_api(Context(Settings((), tensorboard=False)))

    def __call__(self, folder):
        """The answers, as (route, status, text)."""
        context = self._app.state.context = Context(Settings(tuple(parse_roots([str(folder)])), tensorboard=False))
        context.library.scan()
        context.library.read_events()
        self._answers = []
        asyncio.run(self._visit())
        return self._answers

    async def _get(self, route, **parameters):
        if len(str(parameters)) > 10_000:  # No browser would send it.
            return {}
        response = await self._http.get(route, params=parameters)
        assert response.status_code in (200, 404, 422), (route, response.text)
        self._answers.append((route, response.status_code, response.text))
        return response.json() if response.is_success and "json" in response.headers["content-type"] else {}

    async def _visit(self):
        self._http = httpx.AsyncClient(transport=httpx.ASGITransport(self._app), base_url="http://localhost/api/v1/")
        await self._get("report")
        await self._get("findings")
        visits = {"graphs": self._graph, "profiles": self._profile, "checkpoints": self._checkpoint}
        for run in (await self._get("runs"))["runs"]:
            name = run["name"]
            await self._get("compare", base=name, run=name)
            for tag in run["scalars"]:
                await self._get("scalars", run=name, tag=tag)
                assert (await self._http.post("scalars/chart", json={"tag": tag, "runs": [name]})).is_success
            for kind, visit in (visits | {"recordings": self._recording, "logs": self._log}).items():
                for source in run[kind]:
                    await visit(run=name, **{kind[:-1]: source["name"]})

    async def _graph(self, **chosen):
        await self._get("graph", **chosen)
        for node in (await self._get("graph/search", text="*", **chosen)).get("nodes", [])[::8]:
            for scope in (await self._get("graph/node", node=node["name"], **chosen)).get("path", [])[-1:]:
                await self._get("graph", scope=scope, **chosen)
        await self._get("graph/overlay", colour="time", mark="critical", **chosen)

    async def _profile(self, **chosen):
        if not (profile := await self._get("profile", **chosen)):
            return
        for route in ("ops", "ops/csv", "ops/scopes", "timeline", "trace", "memory"):
            await self._get(route, **chosen)
        await self._get("ops", by="layer", **chosen)
        await self._get("timeline/slices", start_ns=0, pixel_ns=profile["end_ns"] // 500 + 1, pixels=500, **chosen)
        await self._get("timeline/slice", index=1, **chosen)
        for allocator in profile["allocators"][:2]:
            await self._get("memory/stack", allocator=allocator, start_ns=0, end_ns=profile["end_ns"], **chosen)
            await self._get("memory/alive", allocator=allocator, time_ns=profile["end_ns"] // 2, **chosen)
            await self._get("memory/batch", allocator=allocator, fit="1GiB", **chosen)

    async def _checkpoint(self, **chosen):
        for tensor in (await self._get("checkpoint", stats=True, **chosen)).get("tensors", [])[:3]:
            for route in ("tensor", "values", "npy"):
                await self._get(f"checkpoint/{route}", key=tensor["key"], **chosen)
        await self._get("checkpoint/diff", before=chosen["checkpoint"], **chosen)
        await self._get("checkpoint/match", model=chosen["checkpoint"], kind="checkpoint", **chosen)

    async def _recording(self, **chosen):
        await self._get("numerics", **chosen)
        for row in (await self._get("numerics/tensors", **chosen)).get("path", [])[:3]:
            await self._get("numerics/tensor", row=row, **chosen)
            await self._get("numerics/values", row=row, **chosen)

    async def _log(self, **chosen):
        await self._get("memory/oom", **chosen)
