"""Runs schemathesis on a sample of every format: `python -m checks.api [EXAMPLES]`. No answer may be a 500."""

import json
import subprocess
import sys
import tempfile
from pathlib import Path

from tests.support.programs import Server
from tests.support.samples import write_samples

#: Names that exist. Made-up ones alone would all end at the 404 in front of each route.
KNOWN = {
    "run": ["events_v1", "xplane", "xplane_gpu", "bundle", "keras_hdf5", "numerics", "tfdbg_v2", "oom_log"],
    "base": ["xplane", "events_v1", "xplane_gpu"],
    "tag": ["loss"],
    "allocator": ["GPU_0_bfc", "mklcpu", "bfc_cpu_allocator_for_gpu"],
    "key": ["dense/kernel", "words/.ATTRIBUTES/VARIABLE_VALUE"],
    "node": ["layer/Sum", "layer", "dense/MatMul"],
    "before": ["model"],
    "model": ["model"],
    "index": ["0", "::-1,2", "...,99999999999999999999", "::0", "1:99999999999999999999"],
    "steps": ["0", "1-2", "5-99999999999999999999"],
    "fit": ["1GiB", "1e400", "99999999999999999999TB"],
}


def with_known_names(schema):
    for operations in schema["paths"].values():
        for parameter in (p for operation in operations.values() for p in operation.get("parameters", ())):
            if parameter["name"] in KNOWN and "string" in str(parameter["schema"]):
                parameter["schema"] = {
                    "anyOf": [{"type": "string", "enum": KNOWN[parameter["name"]]}, {"type": "string"}]
                }
    return schema


def main(examples="200"):
    with tempfile.TemporaryDirectory() as scratch:
        server = Server("--logdir", write_samples(Path(scratch, "logs")), "--no-tensorboard").loaded()
        try:
            Path(scratch, "api.json").write_text(json.dumps(with_known_names(server.api("openapi.json"))))
            options = "--checks=not_a_server_error", "--exclude-path=/api/v1/live", "--continue-on-failure", "--seed=1"
            program = Path(sys.executable).with_name("schemathesis")
            command = [program, "run", "api.json", f"--url={server.url}", f"--max-examples={examples}", *options]
            code = subprocess.run(command, cwd=scratch).returncode
        finally:
            server.stop()
    sys.exit(code)


if __name__ == "__main__":
    main(*sys.argv[1:])
