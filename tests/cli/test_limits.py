"""Files that claim far too much, opened with 1 GiB of memory and 20 s of processor time."""

import gzip
import json
import os
import struct
import zipfile

import h5py
import pytest
from tensorboard.compat.proto import graph_pb2

from tests.support.damage import block_of, field, table_of, varint
from tests.support.events import NAME, header, masked_crc, scalars, write
from tests.support.programs import run

resource = pytest.importorskip("resource")
GIBIBYTE_OF = {filler: gzip.compress(filler * (1 << 20)) * 1024 for filler in (b" ", b"\0")}


def capped(*arguments, code=2):
    def cap():
        resource.setrlimit(resource.RLIMIT_DATA, (1 << 30, 1 << 30))
        resource.setrlimit(resource.RLIMIT_CPU, (20, 20))

    done = run(*arguments, code=code, preexec_fn=cap, env=os.environ | {"OPENBLAS_NUM_THREADS": "1", "COLUMNS": "500"})
    return done.stdout + done.stderr


def test_a_record_of_2_to_the_60_bytes_is_skipped(tmp_path):
    length = struct.pack("<Q", 1 << 60)
    write(tmp_path / NAME, header() + length + masked_crc(length) + scalars([7]))
    assert "Skipped 12 damaged bytes" in capped("ls", tmp_path, code=0)
    assert json.loads(run("scalars", tmp_path, "--tag", "loss", "--json").stdout)["points"][0]["step"] == 7


def test_a_field_or_block_of_2_to_the_60_bytes(samples, tmp_path):
    graph = (samples / "graph_binary/graph.pb").read_bytes() + b"\x0a" + varint(1 << 60)
    assert "cut short" in capped("graph", write(tmp_path / "graph.pb", graph), code=0)
    index = table_of(bytes(4))[:-48] + (bytes(3) + varint(1 << 60)).ljust(40, b"\0") + table_of(b"")[-8:]
    assert "fails its checksum" in capped("ckpt", "ls", write(tmp_path / "model.index", index))


@pytest.mark.parametrize(
    ("command", "name", "start", "filler"),
    [
        ("ops", "a.trace.json.gz", b'{"traceEvents": [{"ph": "X", "ts": 1}', b" "),
        ("ops", "step.json.gz", b'{"devStats": [', b" "),
        ("ops", "a.xplane.pb", field(1, field(2, b"/host:CPU")), b"\0"),
        ("graph", "graph.pbtxt.gz", b'node { name: "a"', b" "),
        ("memory", "job.err.gz", b"Epoch 1", b" "),
    ],
)
def test_a_gzip_bomb(tmp_path, command, name, start, filler):
    said = capped(command, write(tmp_path / name, gzip.compress(start) + GIBIBYTE_OF[filler]))
    assert name in said and "200 times its size" in said


def test_a_zip_bomb(tmp_path):
    with zipfile.ZipFile(tmp_path / "a.keras", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("model.weights.h5", bytes(100 << 20))
    assert "200 times its size" in capped("ckpt", "ls", tmp_path / "a.keras")


def test_a_table_that_unpacks_to_gigabytes(tmp_path):
    claims = table_of(varint((1 << 32) - 1) + bytes(20), compression=b"\1")
    repeats = table_of(block_of([(b"k" * 100_000, b"")])[:-4] + (varint(100_000) + b"\1\0k") * 50_000 + bytes(4))
    for content in (claims, repeats):
        assert "200 times its size" in capped("ckpt", "ls", write(tmp_path / "model.index", content))


@pytest.mark.parametrize("shape", [[10**18], [10**9, 10**9], [0, 10**18], [-5], [1] * 100])
def test_a_shape_that_no_tensor_has(tmp_path, shape):
    entry = b"\x08\x01" + field(2, b"".join(field(2, b"\x08" + varint(size)) for size in shape))
    write(tmp_path / "model.index", table_of(block_of([(b"", b"\x08\x01"), (b"huge", entry)])))
    write(tmp_path / "model.data-00000-of-00001", b"")
    assert "from huge on, claim a shape that no tensor has" in capped("ckpt", "ls", tmp_path, "--stats", code=0)


def test_hdf5_values_that_are_not_in_the_file(tmp_path):
    with h5py.File(tmp_path / "a.weights.h5", "w") as file:
        file.create_dataset("unwritten", (10**6, 10**6), "f", chunks=(10, 10))
        file.create_dataset("impossible", (10**9, 10**9), "f", chunks=(10, 10))
    assert "from impossible on" in capped("ckpt", "ls", tmp_path, "--stats", code=0)
    assert "far more than the file holds" in capped("ckpt", "show", tmp_path, "unwritten")


def calls(functions):
    graph = graph_pb2.GraphDef(node=[{"name": "call", "op": "f0"}])
    for name, callees in functions.items():
        nodes = [{"name": f"n{number}", "op": op} for number, op in enumerate([*callees, "Relu"])]
        graph.library.function.add(signature={"name": name}, node_def=nodes)
    return graph.SerializeToString()


def test_functions_that_never_end(tmp_path):
    for functions in ({"f0": ["f0"]}, {"f0": ["f1"], "f1": ["f0"]}):
        assert "call" in capped("graph", write(tmp_path / "graph.pb", calls(functions)), code=0)
    for count, width in ((5000, 1), (60, 2)):
        functions = {f"f{number}": [f"f{number + 1}"] * width for number in range(count)}
        assert "calls stay closed" in capped("graph", write(tmp_path / "graph.pb", calls(functions)), code=0)


@pytest.mark.parametrize(
    ("command", "name", "content"),
    [
        ("graph", "graph.pbtxt", 'node { name: "a" ' + 'attr { key: "f" value { func { ' * 5000),
        ("graph", "graph.pbtxt", f'node {{ name: "{"a/" * 100_000}b" op: "Relu" }}'),
        ("ops", "step.json", '{"devStats": ' + "[" * 100_000),
        ("ops", "trace.json", json.dumps([{"ph": "X", "ts": 0, "dur": 1, "name": "a/" * 100_000 + "b:Relu"}])),
        ("ckpt ls", "model.weights.json", "[" * 100_000),
    ],
    ids=range(5),
)
def test_nesting_without_end(tmp_path, command, name, content):
    assert "nested far more deeply" in capped(*command.split(), write(tmp_path / name, content.encode()))


def test_a_pattern_that_would_backtrack(tmp_path, serve):
    name = "a" * 900
    write(tmp_path / "graph.pb", graph_pb2.GraphDef(node=[{"name": name, "op": "Relu"}]).SerializeToString())
    write(tmp_path / ("a" * 200), json.dumps([{"ph": "X", "ts": 0, "dur": 1, "name": name}]).encode())
    server = serve("--logdir", tmp_path).loaded()
    resource.prlimit(server.process.pid, resource.RLIMIT_CPU, (20, 20))
    for pattern in ("*a" * 40 + "b", "(a+)+$b", "[a]*" * 40 + "b"):
        assert server.api("graph/search", text=pattern)["count"] == 0
        assert server.api("ops", filter=pattern)["ops"] == []
        assert server.api("timeline/next", text=pattern)["index"] is None
        assert server.http.get("api/v1/ops", params={"profile": pattern}).status_code == 404


def test_the_joined_names_of_fused_ops_are_no_nesting(tmp_path):
    name = ";".join(f"net/block/layer{number}/conv/Relu" for number in range(300))
    trace = json.dumps([{"ph": "X", "ts": 0, "dur": 1, "name": name}]).encode()
    for by in ("scope", "layer"):
        rows = json.loads(capped("ops", write(tmp_path / "trace.json", trace), "--by", by, "--json", code=0))[f"{by}s"]
        assert [row["name"] for row in rows] == ["net/block/layer0/conv"]


def test_a_zip_member_that_lies_past_the_end(samples, tmp_path):
    archive = bytearray((samples / "keras_archive/model.keras").read_bytes())
    struct.pack_into("<I", archive, archive.rindex(b"PK\1\2") + 42, 1 << 30)
    assert "cut short or damaged" in capped("ckpt", "ls", write(tmp_path / "model.keras", archive))
