"""Runs schemathesis on a sample of every format: `python -m checks.api [EXAMPLES]`. No answer may be a 500."""

import json
import subprocess
import sys
import tempfile
from pathlib import Path

from tests.support.programs import Server
from tests.support.samples import write_samples

#: For each family of routes, runs that have what it shows. Made-up names all end at the 404 in front of a route.
RUNS = {
    "scalars": ["events_v1"],
    "graph": ["events_v1"],
    "memory/oom": ["oom_log"],
    "memory": ["xplane_gpu"],
    "checkpoint": ["bundle"],
    "numerics": ["numerics", "tfdbg_v2"],
    "": ["xplane", "xplane_gpu", "events_v1"],
}
NAMES = {
    "base": ["xplane", "events_v1"],
    "tag": ["loss"],
    "allocator": ["GPU_0_bfc"],
    "key": ["dense/kernel", "words/.ATTRIBUTES/VARIABLE_VALUE"],
    "before": ["model"],
    "model": ["model"],
    "kind": ["checkpoint"],
}
#: Tried beside made-up values.
HINTS = {
    "node": ["layer/Sum", "layer", "dense/MatMul"],
    "index": ["0", "::-1,2", "...,99999999999999999999", "::0", "1:99999999999999999999"],
    "steps": ["0", "5-6", "5-99999999999999999999"],
    "fit": ["1GiB", "1e400", "999999999999999TB"],
    "row": list(range(12)),
}
BY_DEFAULT = ("profile", "graph", "checkpoint", "recording", "log", "before_run", "model_run", "base_profile")


def with_real_names(schema):
    for path, operations in schema["paths"].items():
        names = NAMES | {"run": next(runs for start, runs in RUNS.items() if path.startswith(f"/api/v1/{start}"))}
        for operation in operations.values():
            operation["parameters"] = [p for p in operation.get("parameters", ()) if p["name"] not in BY_DEFAULT]
            for parameter in operation["parameters"]:
                if (name := parameter["name"]) in names:
                    parameter.update(required=True, schema={"type": "string", "enum": names[name]})
                elif name in HINTS:
                    parameter["schema"] = {"anyOf": [{"enum": HINTS[name]}, parameter["schema"]]}
    return schema


def main(examples="100"):
    with tempfile.TemporaryDirectory() as scratch:
        server = Server("--logdir", write_samples(Path(scratch, "logs")), "--no-tensorboard").loaded()
        try:
            options = "--checks=not_a_server_error", "--exclude-path=/api/v1/live", "--continue-on-failure", "--seed=1"
            program, code = Path(sys.executable).with_name("schemathesis"), 0
            command = [program, "run", "api.json", f"--url={server.url}", f"--max-examples={examples}", *options]
            for schema in (with_real_names(server.api("openapi.json")), server.api("openapi.json")):
                Path(scratch, "api.json").write_text(json.dumps(schema))
                code |= subprocess.run(command, cwd=scratch).returncode
        finally:
            server.stop()
    sys.exit(code)


if __name__ == "__main__":
    main(*sys.argv[1:])
