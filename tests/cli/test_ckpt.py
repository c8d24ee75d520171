import json

import numpy as np
import pytest

from tests.support.programs import run, run_json
from tfinspect.model.problem import InputError
from tfinspect.queries.checkpoints import variables
from tfinspect.queries.workspace import open_workspace


def save(tf, path, **values):
    tf.raw_ops.SaveV2(
        prefix=str(path), tensor_names=list(values), shape_and_slices=[""] * len(values), tensors=list(values.values())
    )
    return path


def test_show_prints_and_writes_exact_values(tf, tmp_path):
    large = np.random.default_rng(0).normal(size=(3, 700, 400)).astype("f")
    path = save(
        tf, tmp_path / "c", large=large, step=np.int64(2**62 + 1), text=tf.constant([b"a\x1b[0m"]), bad=[np.nan, 1.0]
    )
    assert run_json("ckpt", "show", path, "large", "--slice", "1, -1, :3")["values"] == large[1, -1, :3].tolist()
    assert [run_json("ckpt", "show", path, key)["values"] for key in ("step", "bad")] == [2**62 + 1, ["NaN", 1]]
    assert "a\\x1b[0m" in run("ckpt", "show", path, "text").stdout
    run("ckpt", "show", path, "large", "-o", tmp_path / "x.npy")
    np.testing.assert_array_equal(np.load(tmp_path / "x.npy"), large, strict=True)
    assert "large" in run("ckpt", "show", path, "lrage", code=2).stderr
    assert "being read" in run("ckpt", "show", path, "step", "-o", f"{path}.data-00000-of-00001", code=2).stderr


def test_show_refuses_more_values_than_a_server_allows(tf, tmp_path):
    workspace = open_workspace(str(save(tf, tmp_path / "c", kernel=np.eye(3))), "checkpoint")
    assert variables.show(workspace, None, None, "kernel", "0", most_values=3).values == [1, 0, 0]
    with pytest.raises(InputError, match="9 values are more than the 3"):
        variables.show(workspace, None, None, "kernel", "", most_values=3)


def test_diff(tf, tmp_path):
    old, new = np.random.default_rng(0).normal(size=(2, 900, 700))
    first = save(tf, tmp_path / "a", moved=old, same=[np.nan], reshaped=[1, 2], removed=1, tiny=np.int64(2**62))
    second = save(tf, tmp_path / "b", moved=new, same=[np.nan], reshaped=[1], added=1, tiny=np.int64(2**62 + 1))
    rows = {
        row["name"]: row for row in json.loads(run("ckpt", "diff", first, second, "--json", code=1).stdout)["tensors"]
    }
    assert rows.pop("tiny")["change"] == "moved" and all(row["change"] == name for name, row in rows.items())
    assert rows["moved"]["relative"] == pytest.approx(np.linalg.norm(new - old) / np.linalg.norm(old))
    assert rows["moved"]["largest_change"] == np.abs(new - old).max()
    assert "[2] → [1]" in run("ckpt", "diff", first, second, code=1).stdout
    assert run_json("ckpt", "diff", first, first)["same"]


@pytest.mark.long
def test_a_download_is_named_safely_after_its_tensor(tf, tmp_path, serve):
    names = {
        "dense/kernel": 'filename="dense_kernel.npy"',
        '../..\\a"b\r\n;c': 'filename="a_b_c.npy"',
        "层/w": "filename*=utf-8''%E5%B1%82_w.npy",
        "...": 'filename="tensor.npy"',
        "x" * 300 + "/end": f'filename="{"x" * 196}_end.npy"',
    }
    save(tf, tmp_path / "c", **dict.fromkeys(names, np.eye(2)))
    server = serve("--logdir", tmp_path).loaded()
    for key, expected in names.items():
        response = server.http.get("api/v1/checkpoint/npy", params={"key": key})
        assert response.headers["content-disposition"] == f"attachment; {expected}"


def test_an_index_with_a_thousands_comma_is_not_taken_for_two(tf, tmp_path):
    path = save(tf, tmp_path / "c", kernel=np.eye(30))
    assert "thousands" in run("ckpt", "show", path, "kernel", "--slice", "1,024", code=2).stderr
