"""Every format and command gives the same answer behind a URL as on the disk."""

import shutil
import threading
import zipfile
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import fsspec
import pytest

from tests.support.events import NAME, header, open_library, refresh, scalars
from tests.support.programs import run_json
from tests.support.variants import long_but
from tfinspect.logdir import kept_results


def without_times(listing):
    """A copy has other times, so also another order and default."""
    kinds = ("graphs", "profiles", "checkpoints", "logs", "recordings", "journals", "restores")
    return {
        each["name"]: (each["scalars"], each["problems"], [sorted(s["format"] for s in each[kind]) for kind in kinds])
        for each in listing["runs"]
    }


@pytest.fixture
def url_of(request, tmp_path):
    """A function that copies a folder to the kind of storage that the test is given, and returns its URL."""

    def in_memory(folder):
        fsspec.filesystem("memory").put(str(folder), f"/{tmp_path.name}", recursive=True)
        request.addfinalizer(lambda: fsspec.filesystem("memory").rm(f"/{tmp_path.name}", recursive=True))
        return f"memory://{tmp_path.name}"

    def in_zip(folder):
        archive = shutil.make_archive(str(tmp_path / "logs"), "zip", folder.parent, folder.name)
        return f"zip://{folder.name}::{archive}"

    def on_the_web(folder):
        quiet = type("Quiet", (SimpleHTTPRequestHandler,), {"log_message": lambda *_: None})
        server = ThreadingHTTPServer(("127.0.0.1", 0), partial(quiet, directory=folder.parent))
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        request.addfinalizer(server.shutdown)
        return f"http://127.0.0.1:{server.server_port}/{folder.name}"

    ways = {"memory": in_memory, "zip": in_zip, "http": on_the_web, "file": lambda folder: f"file://{folder}"}
    return ways.get(request.param) or (lambda folder: request.getfixturevalue(request.param).copy(folder, "logs"))


@pytest.mark.parametrize("url_of", ["s3", "gcs", "memory", "zip", "file"], indirect=True)
def test_every_format_is_found(url_of, samples):
    assert without_times(run_json("ls", url_of(samples))) == without_times(run_json("ls", samples))


@pytest.mark.parametrize("url_of", long_but(["s3", "gcs", "memory"], "memory"), indirect=True)
def test_every_format_is_loaded(url_of, samples):
    from tfinspect.logdir.store import Store

    url = url_of(samples)
    remote, local = (open_library(path).state.runs for path in (url, samples))
    compared = set()
    for name, each in local.items():
        twins = {(source.format, source.name): source for source in remote[name].sources}
        for source in each.sources:
            there, here = (Store()._model(one) for one in (twins[source.format, source.name], source))
            assert repr(there).replace(url, str(samples)) == repr(here), source
            compared.add(source.format)
    assert len(compared) > 15


@pytest.mark.parametrize("url_of", long_but(["s3", "gcs", "http", "zip"], "s3", "http"), indirect=True)
def test_commands_answer_alike(url_of, recorded):
    folder = recorded / "slow_map"
    url = url_of(folder)
    for command in ("check", "ops", "input"):
        code = 1 if command == "check" else 0
        assert run_json(command, url, code=code) == run_json(command, folder, code=code)


def test_an_archive_that_is_replaced_is_read_afresh(tmp_path):
    def pack(loss):
        with zipfile.ZipFile(tmp_path / "new.zip", "w") as archive:
            archive.writestr(f"train/{NAME}", header() + scalars([1], value=lambda step: loss))
        (tmp_path / "new.zip").replace(tmp_path / "logs.zip")

    pack(1.0)
    library = open_library(f"zip://::{tmp_path}/logs.zip")
    pack(2.0)
    refresh(library)
    assert library.state.runs["train"].points("loss").value.tolist() == [2.0]


@pytest.mark.parametrize(("url_of", "results"), [("http", [1, 2]), ("zip", [1, 1])], indirect=["url_of"])
def test_a_result_is_kept_only_if_the_storage_can_prove_its_file_unchanged(url_of, results, recorded, monkeypatch):
    monkeypatch.setattr(kept_results, "LEAST_BYTES", 0)
    [run] = open_library(url_of(recorded / "slow_map")).state.runs.values()
    assert [kept_results.kept_on_disk(run.sources[0], "a test", lambda n=n: n) for n in (1, 2)] == results
