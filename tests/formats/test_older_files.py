"""Files that the code of commit 35a07f3 wrote still open, with the right values.

The archive has that code's recordings (`guard`, `watch`), its Chrome traces of a real profile and of the GPU steps in
`support.xplanes` (`traces`), what its commands printed of the originals (`answers`), and the script (`train.py`).
"""

import io
import json
import shutil
from pathlib import Path

import numpy as np
import pytest

from tests.support.profiles import open_profile
from tests.support.programs import run_json
from tfinspect.queries.numerics.tensors import choose_recording, inspect_tensor, tensor_as_npy
from tfinspect.queries.workspace import open_workspace

#: As in train.py.
KERNEL = np.array([[1, 2], [3, 4], [5, 6]], "float32")
INPUTS = np.arange(1, 25, dtype="float32").reshape(8, 3) * (np.arange(8) != 5)[:, None]


@pytest.fixture(scope="module")
def older(tmp_path_factory):
    folder = tmp_path_factory.mktemp("older")
    shutil.unpack_archive(Path(__file__).parent / "data" / "made_by_35a07f3.tar.xz", folder)
    return folder


def tensors_in(folder):
    """Each row of the folder's recording, with its values as the page downloads them."""
    chosen = choose_recording(open_workspace(str(folder), "recording"))
    for row in range(len(chosen.recording.rows)):
        yield inspect_tensor(chosen, row), np.load(io.BytesIO(b"".join(tensor_as_npy(chosen, row).pieces)))


def known_part(answer, like):
    """An answer without the fields that have been added since `like` was printed."""
    if isinstance(like, dict):
        return {field: known_part(answer[field], value) for field, value in like.items()}
    if isinstance(like, list):
        return [known_part(*pair) for pair in zip(answer, like, strict=True)]
    return answer


def test_everything_is_found_and_nothing_is_a_problem(older):
    runs = {run["name"]: run for run in run_json("ls", older)["runs"]}
    counts = {name: (len(run["recordings"]), len(run["profiles"]), run["problems"]) for name, run in runs.items()}
    assert counts == {"guard": (1, 0, []), "watch": (1, 0, []), "traces": (0, 2, [])}


def test_a_watch_has_every_steps_values_and_lines(older):
    script = (older / "train.py").read_text().splitlines()
    found = list(tensors_in(older / "watch"))
    assert len(found) == 15
    for step in range(3):
        product = INPUTS[2 * step : 2 * step + 2] @ KERNEL
        expected = {
            "product": ("float32", product),
            "narrow": ("bfloat16", product),  # It holds whole numbers up to 256 exactly.
            "best": ("int64", product.argmax(1)),
            "is_large": ("bool", product > 50),
            "total": ("float32", product.sum()),
        }
        of_step = [(tensor, values) for tensor, values in found if tensor.step == step]
        assert [tensor.op for tensor, _ in of_step] == list(expected)
        for tensor, values in of_step:
            dtype, wanted = expected[tensor.op]
            np.testing.assert_array_equal(values, wanted)
            assert (tensor.dtype, tensor.shape) == (dtype, wanted.shape)
            assert (tensor.min, tensor.max, tensor.mean) == (wanted.min(), wanted.max(), wanted.mean())
            assert f'name="{tensor.op}"' in dict(tensor.source)[tensor.line] == script[tensor.line - 1]
            inputs = [(other.op, other.turn) for other in tensor.inputs]
            assert inputs == ([] if tensor.op == "product" else [("product", step)])


def test_a_guards_report_gives_the_verdict_that_it_gave_then(older):
    then, now = json.loads((older / "answers/nan.json").read_text()), run_json("nan", older / "guard", code=1)
    assert (now["origin"]["op"], now["origin"]["line"], now["step"]) == ("net/risky/Log", 14, 2)
    assert known_part(now["origin"], then["origin"]) == then["origin"]
    assert known_part(now["path"], then["path"]) == then["path"]
    assert (now["cause"]["id"], now["saved"], now["problems"]) == ("log_of_zero", then["saved"], [])


def test_a_guards_report_has_the_values_of_the_step(older):
    found = list(tensors_in(older / "guard"))
    for tensor, values in found:
        counts = np.isnan(values).sum(), np.isneginf(values).sum(), np.isposinf(values).sum(), (values == 0).sum()
        assert (tensor.shape, tensor.nan, tensor.negative_inf, tensor.positive_inf, tensor.zeros) == (
            values.shape,
            *counts,
        )
    by_op = {tensor.op: values for tensor, values in found}
    product = INPUTS[4:6] @ KERNEL
    np.testing.assert_array_equal(by_op["net/dense/MatMul"], product)
    np.testing.assert_allclose(by_op["net/risky/Log"], [np.log(product[0]), [-np.inf, -np.inf]], rtol=1e-6)
    assert run_json("ckpt", "show", older / "guard", "dense/kernel")["values"] == KERNEL.tolist()


@pytest.mark.parametrize("name", ["cpu", "gpu"])
def test_an_exported_trace_has_the_times_of_the_profile_that_it_was_made_from(older, name):
    then = json.loads((older / f"answers/{name}.json").read_text())
    del then["profile"], then["remark"]
    assert then["ops"] and then["steps"]
    assert known_part(run_json("ops", older / f"traces/{name}.json"), then) == then


def test_an_exported_trace_keeps_its_launches_and_its_memory(older):
    path = older / "traces/gpu.json"
    events, profile = json.loads(path.read_text())["traceEvents"], open_profile(path)
    assert len(profile.launched) == sum(event["ph"] == "f" for event in events) > 0
    (allocator,) = profile.memory.allocators
    assert allocator.reported_bytes.tolist() == [
        event["args"][allocator.name] for event in events if event["ph"] == "C"
    ]
