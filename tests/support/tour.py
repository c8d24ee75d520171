"""Asks the API, inside this process, for all that the pages show of a folder."""

import asyncio
from itertools import pairwise
from typing import NamedTuple

import httpx

from tfinspect.logdir.roots import parse_roots
from tfinspect.web.api.app import create_api
from tfinspect.web.context import Context
from tfinspect.web.settings import Settings


class Answer(NamedTuple):
    route: str
    status: int
    text: str
    parameters: dict
    #: The JSON of a POST.
    body: dict | None


class Tour:
    """Each answer is JSON or a refusal. Any other failure is raised."""

    def __init__(self):
        self._app = create_api(Context(Settings((), tensorboard=False)))

    def __call__(self, folder):
        """The answers, in the order that they were asked for."""
        context = self._app.state.context = Context(Settings(tuple(parse_roots([str(folder)])), tensorboard=False))
        context.library.scan()
        context.library.read_events()
        self._answers = []
        asyncio.run(self._visit())
        return self._answers

    async def _get(self, route, body=None, **parameters):
        """With a `body`, it is a POST."""
        if len(str(parameters)) > 10_000:  # No browser would send it.
            return {}
        response = await self._http.request("POST" if body else "GET", route, params=parameters, json=body)
        assert response.status_code in (200, 404, 422), (route, response.text)
        self._answers.append(Answer(route, response.status_code, response.text, parameters, body))
        return response.json() if response.is_success and "json" in response.headers["content-type"] else {}

    async def _visit(self):
        self._http = httpx.AsyncClient(transport=httpx.ASGITransport(self._app), base_url="http://localhost/api/v1/")
        await self._get("report")
        await self._get("findings")
        await self._get("experiments", findings="false")
        visits = {"graphs": self._graph, "profiles": self._profile, "checkpoints": self._checkpoint}
        visits |= {"recordings": self._recording, "logs": self._log, "journals": self._journal}
        for run in (await self._get("runs"))["runs"]:
            name = run["name"]
            await self._get("compare", base=name, run=name)
            await self._get("input", run=name)
            layers = (await self._get("learning", run=name, findings="false")).get("layers") or [{"name": "none"}]
            await self._get("learning/layer", run=name, node=layers[0]["name"])
            for restore in run["restores"]:
                await self._get("checkpoint/failed", run=name, restore=restore["name"])
            for tag in run["scalars"]:
                await self._get("scalars", run=name, tag=tag)
                assert await self._get("scalars/chart", {"tag": tag, "runs": [name]})
            for kind, visit in visits.items():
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
        await self._get("source", **chosen)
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

    async def _journal(self, **chosen):
        for route in ("run", "run/series", "run/workers", "run/stall", "run/retrace"):
            await self._get(route, **chosen)
        for line in (await self._get("run/samples", **chosen)).get("lines", [])[:2]:
            await self._get("run/frame", file=line["file"], line=line["line"], **chosen)


class LongTour(Tour):
    """Also asks for what only a click or a choice on a page asks for, so that every route is visited."""

    async def _visit(self):
        await super()._visit()
        await self._get("numerics")
        names = [run["name"] for run in (await self._get("runs"))["runs"]]
        for before, after in pairwise(names):
            await self._get("compare", base=before, run=after, max_slowdown="10%")
        for name in names:
            await self._get("numerics", run=name)

    async def _graph(self, **chosen):
        await super()._graph(**chosen)
        await self._get("graph/outline", depth=2, **chosen)
        await self._get("graph/node", node="no/such/node", missing_ok=True, **chosen)
        boxes = (await self._get("graph", **chosen)).get("children", [])[:2]
        nodes = (await self._get("graph/search", text="MatMul", **chosen)).get("nodes", [])[:1]
        for node in [box["id"] for box in boxes] + [node["name"] for node in nodes]:
            for route in ("graph/node", "graph/node/costs", "graph/outline"):
                await self._get(route, node=node, **chosen)
            await self._get("graph/overlay", colour="device", mark="both", node=node, scope=node, **chosen)
        await self._get("graph/overlay", colour="memory", **chosen)
        await self._get("graph/overlay", colour="gradient", **chosen)
        await self._get("graph/overlay", colour="cluster", mark="nan", **chosen)

    async def _profile(self, **chosen):
        await super()._profile(**chosen)
        await self._source(**chosen)
        for by in ("type", "scope", "kernel"):
            await self._get("ops", by=by, sort="calls", **chosen)
        for layer in (await self._get("ops", by="layer", **chosen)).get("layers", [])[:1]:
            await self._get("ops/layer", node=layer["name"], **chosen)
        kernels = (await self._get("ops", by="kernel", **chosen)).get("kernels")
        await self._get("ops/kernel", name=kernels[0]["name"] if kernels else "no such kernel", **chosen)
        await self._get("ops", start_ns=0, end_ns=5_000_000, filter="a", **chosen)
        await self._get("timeline/slices", start_ns=0, pixel_ns=1 << 20, pixels=200, text="mul", **chosen)
        await self._get("timeline/slice", text="mul", **chosen)
        await self._get("timeline/next", text="mul", **chosen)
        profile = await self._get("profile", memory=True, **chosen)
        for allocator in profile.get("allocators", [])[:1]:
            for route in ("memory/curves", "memory/stack"):
                await self._get(route, allocator=allocator, start_ns=0, end_ns=profile["end_ns"], **chosen)
            await self._get("memory/batch", allocator=allocator, **chosen)

    async def _source(self, **chosen):
        costs = await self._get("source", **chosen)
        place = next(iter(costs.get("lines", [])), {"file": "no/such/file.py", "line": 1})
        line = {"file": place["file"], "line": place["line"]}
        await self._get("source/text", file=line["file"], **chosen)
        ops = (await self._get("source/line", **line, **chosen)).get("ops", [])
        await self._get("source/op", node=ops[0]["name"] if ops else "no/such/op", slice=1, **chosen)

    async def _checkpoint(self, **chosen):
        await super()._checkpoint(**chosen)
        await self._get("checkpoint/history", **chosen)
        for tensor in (await self._get("checkpoint", **chosen)).get("tensors", [])[:1]:
            await self._get("checkpoint/show", key=tensor["key"], **chosen)
            error = f"NotFoundError: Key x/{tensor['name']} not found in checkpoint"
            await self._get("checkpoint/nearest", {"text": error}, **chosen)
        run = next(run for run in (await self._get("runs"))["runs"] if run["name"] == chosen["run"])
        await self._get("checkpoint/diff", before=run["checkpoints"][0]["name"], **chosen)
        for graph in run["graphs"][:2]:
            await self._get("checkpoint/match", model=graph["name"], kind="graph", **chosen)

    async def _recording(self, **chosen):
        await super()._recording(**chosen)
        await self._get("numerics/next", **chosen)
        await self._get("numerics/tensors", bad=True, **chosen)
        await self._get("numerics/tensor", node="no/such/node", **chosen)
        await self._get("numerics/npy", row=0, **chosen)

    async def _log(self, **chosen):
        await super()._log(**chosen)
        error = "OOM when allocating tensor with shape[64,128] and type float on /device:GPU:0 by allocator GPU_0_bfc"
        await self._get("memory/oom", {"text": error}, run=chosen["run"])

    async def _journal(self, **chosen):
        await super()._journal(**chosen)
        await self._source(run=chosen["run"])
        for start, end in ((3, 9.5), (9, 3), (1e9, 1e12)):
            await self._get("run/series", start=start, end=end, points=30, loop="predict", **chosen)
            await self._get("run/samples", start=start, end=end, role="input", part="input", **chosen)
        await self._get("run/samples", file="no/such/file", **chosen)
        await self._get("run/frame", file="no/such/file", **chosen)
