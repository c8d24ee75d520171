"""What is uploaded when and where, on moto and a GCS emulator. No training is needed for that."""

import os
import shutil
import time
from pathlib import Path

import fsspec
import pytest

from tests.support.programs import wait_for
from tfinspect.capture.launch.folder import RunFolder
from tfinspect.capture.upload import claims, mirror, staging, uploader
from tfinspect.capture.upload.mirror import Mirror, is_worth_sending
from tfinspect.capture.upload.staging import Plan, Staging
from tfinspect.formats.io import remote_writing
from tfinspect.model.problem import InputError

EVENTS = "events.out.tfevents.1.host"


class Run:
    """A staging folder with its mirror."""

    def __init__(self, root, url):
        root.mkdir()
        self.staging = Staging(str(root))
        self.staging.write_plan(Plan(url, root.name, {}))
        self.said = []
        self.mirror = Mirror(self.staging, self.said.append)
        self.folder = Path(self.mirror.places.folder)

    def add(self, path, data=b"x"):
        (self.folder / path).parent.mkdir(parents=True, exist_ok=True)
        with open(self.folder / path, "ab") as file:
            file.write(data)

    def until(self, condition):
        wait_for(lambda: self.mirror.look() or condition())

    def finish(self):
        assert self.mirror.finish(patience_seconds=60)


@pytest.fixture
def new_run(tmp_path, monkeypatch):
    monkeypatch.setattr(mirror, "_SETTLING_SECONDS", 0.1)
    monkeypatch.setattr(mirror, "_LEAST_PAUSE_SECONDS", 0.1)
    runs = []

    def make(url):
        runs.append(Run(tmp_path / f"train{len(runs)}", url))
        return runs[-1]

    yield make
    for run in runs:
        run.mirror.close()
    staging.use("")


def test_files_that_grow_or_come_are_followed_and_unfinished_ones_are_left_out(bucket, new_run):
    run = new_run(f"{bucket.url}/logs")
    for path in (EVENTS, "old.npz", ".tracing-1/a.xplane.pb", "w.index.tempstate12"):
        run.add(path)
    run.until(lambda: {f"logs/{EVENTS}", "logs/old.npz"} <= bucket.contents().keys())
    run.add(EVENTS, b"y")
    run.add("new.npz")
    (run.folder / "old.npz").unlink()  # As a cleaner of old files would.
    expected = {f"logs/{EVENTS}": b"xy", "logs/new.npz": b"x", "logs/old.npz": b"x"}
    run.until(lambda: bucket.contents() == expected | {"logs/.tfinspect-run-train0": b""})
    run.finish()
    assert bucket.contents() == expected
    assert not run.said


def test_a_checkpoint_shows_only_when_its_data_is_there_and_a_large_file_holds_no_small_one_up(s3, new_run):
    run = new_run(f"{s3.url}/logs")
    data, growing = os.urandom(2 * remote_writing.PART_BYTES + 5), os.urandom(remote_writing.PART_BYTES + 5)
    seen_before_data = set()

    def hold_the_data(request):
        if request.method == "PUT" and ".data-" in request.key:
            wait_for(lambda: f"logs/{EVENTS}" in s3.contents())
            seen_before_data.update(s3.contents())

    s3.before = hold_the_data
    run.add("a.data-00000-of-00001", data)
    run.add("a.index")
    run.add("checkpoint")
    run.add(EVENTS, growing)
    run.finish()
    assert seen_before_data == {f"logs/{EVENTS}", "logs/.tfinspect-run-train0"}
    assert [each.key for each in s3.requests if each.method == "PUT"][-2:] == ["logs/a.index", "logs/checkpoint"]
    assert s3.contents()["logs/a.data-00000-of-00001"] == data
    assert s3.contents()[f"logs/{EVENTS}"] == growing


def test_a_large_file_reaches_gcs_whole(gcs, new_run):
    run, data = new_run(f"{gcs.url}/logs"), os.urandom(remote_writing.PART_BYTES + 5)
    run.add("a.xplane.pb", data)
    run.finish()
    assert gcs.contents() == {"logs/a.xplane.pb": data}


@pytest.mark.parametrize("bytes_a_second", [20, 2000, 100_000])
def test_traffic_grows_only_linearly_over_a_week_and_a_small_file_stays_fresh(bytes_a_second):
    week, sent_size, sent_at, traffic = 7 * 86400, 0, 0, 0
    for now in range(2, week, 2):
        size = now * bytes_a_second
        if is_worth_sending(size, sent_size, now - sent_at):
            sent_size, sent_at, traffic = size, now, traffic + size
        assert size > 2**19 or now - sent_at <= 4
    assert traffic <= 5 * size + week * 2**17
    assert sent_size >= 0.8 * size


def test_throttling_and_an_outage_lose_nothing(bucket, new_run):
    run = new_run(f"{bucket.url}/logs")
    statuses = [503 if bucket.url.startswith("s3") else 429]
    bucket.before = lambda request: statuses.pop() if statuses else None
    run.add(EVENTS)
    run.until(lambda: f"logs/{EVENTS}" in bucket.contents())
    assert not statuses
    assert not run.said
    bucket.before = lambda request: 403
    run.add(EVENTS, b"y")
    run.add("new.log")
    run.until(lambda: run.said)
    bucket.before = lambda request: None
    run.finish()
    assert bucket.contents() == {f"logs/{EVENTS}": b"xy", "logs/new.log": b"x"}
    warning, recovery = run.said
    assert run.staging.root in warning
    assert "works again" in recovery


def test_an_upload_that_was_given_up_is_completed_later_under_the_same_names(s3, new_run):
    run = new_run(f"{s3.url}/logs")
    run.add(EVENTS)
    run.until(lambda: f"logs/{EVENTS}" in s3.contents())
    s3.before = lambda request: 403
    run.add(EVENTS, b"y")
    assert not run.mirror.finish(patience_seconds=0)
    assert "refused" in run.mirror.failure
    run.mirror.close()
    s3.before = lambda request: None
    lock = run.staging.hold_for_uploader()
    with pytest.raises(InputError, match="being uploaded already"):
        uploader.upload_rest(run.staging.root, print)
    os.close(lock)
    assert uploader.upload_rest(run.staging.root, print) == f"{s3.url}/logs"
    assert s3.contents() == {f"logs/{EVENTS}": b"xy"}
    assert not os.path.exists(run.staging.root)


def test_a_try_that_is_under_way_is_not_given_up(s3, new_run):
    run = new_run(f"{s3.url}/logs")
    s3.before = lambda request: 403 if request.key.endswith(EVENTS) and request.method == "PUT" else None
    run.add(EVENTS)
    run.until(lambda: run.said)
    s3.before = lambda request: time.sleep(0.2)
    assert run.mirror.finish(patience_seconds=0)
    assert s3.contents() == {f"logs/{EVENTS}": b"x"}


def test_a_claim_is_renewed_also_while_one_file_fails(s3, new_run, monkeypatch):
    run = new_run(f"{s3.url}/logs")
    s3.before = lambda request: 403 if request.key.endswith(EVENTS) and request.method == "PUT" else None
    run.add(EVENTS)
    run.until(lambda: run.said)
    s3.requests.clear()
    monkeypatch.setattr(claims, "RENEWAL_SECONDS", 0)
    run.until(lambda: any(each.key == "logs/.tfinspect-run-train0" for each in s3.requests))


def test_a_folder_that_is_no_staging_folder_is_neither_uploaded_nor_removed(tmp_path):
    with pytest.raises(InputError, match="no staging folder"):
        uploader.upload_rest(str(tmp_path), print)
    assert tmp_path.exists()


def test_a_later_run_goes_on_in_the_folder_and_touches_no_earlier_object(bucket, new_run):
    earlier = dict.fromkeys(["logs/out_of_memory.log", "logs/timeline.ctf.json", f"logs/process_1/{EVENTS}"], b"old")
    for key, data in earlier.items():
        bucket.put(key, data)
    run = new_run(f"{bucket.url}/logs")
    for key in earlier:
        run.add(key.removeprefix("logs/"))
    run.until(lambda: "logs/timeline_2.ctf.json" in bucket.contents())
    run.finish()
    new = ["logs/out_of_memory_2.log", "logs/timeline_2.ctf.json", f"logs/process_2/{EVENTS}"]
    assert bucket.contents() == earlier | dict.fromkeys(new, b"x")
    staging.use(run.staging.root)
    told = staging.with_urls(f"{run.folder}/out_of_memory.log and {run.folder}.")
    assert told == f"{bucket.url}/logs/out_of_memory_2.log and {bucket.url}/logs."


def test_runs_that_overlap_never_share_a_folder_unless_a_claim_has_expired(bucket, new_run, monkeypatch):
    first, second, third = (new_run(f"{bucket.url}/logs") for _ in range(3))
    first.add("first.log")
    first.until(lambda: "logs/first.log" in bucket.contents())
    second.add("second.log")
    second.finish()
    assert second.said == [
        f"another run is using {bucket.url}/logs, so this one is recorded in {bucket.url}/logs/train1"
    ]
    monkeypatch.setattr(claims, "_EXPIRY_SECONDS", 0)
    third.add("third.log")
    third.finish()
    expected = {"logs/.tfinspect-run-train0", "logs/first.log", "logs/train1/second.log", "logs/third.log"}
    assert bucket.contents().keys() == expected


def test_the_tasks_of_a_cluster_share_the_url_and_a_second_of_one_name_gets_a_number(s3, new_run):
    for task, name in [("worker_0", "worker_0"), ("worker_1", "worker_1"), ("worker_1", "worker_1_2")]:
        run = new_run(f"{s3.url}/logs")
        RunFolder(str(run.folder), "train", began=0).task_folder(task)
        run.add(f"{task}/{EVENTS}")
        run.until(lambda name=name: f"logs/{name}/{EVENTS}" in s3.contents())
        assert run.mirror.places.url == f"{s3.url}/logs"


def test_clearing_the_staging_folder_deletes_no_object(s3, new_run):
    run = new_run(f"{s3.url}/logs")
    run.add(EVENTS)
    run.until(lambda: f"logs/{EVENTS}" in s3.contents())
    shutil.rmtree(run.staging.root)
    run.finish()
    assert s3.contents() == {f"logs/{EVENTS}": b"x"}


def test_a_file_system_with_folders_gets_whole_files_and_no_leftovers(new_run, tmp_path):
    url, system = f"memory://{tmp_path.name}/logs", fsspec.filesystem("memory")
    run = new_run(url)
    run.add(f"a/{EVENTS}")
    run.until(lambda: system.exists(f"{url}/a/{EVENTS}"))
    run.add(f"a/{EVENTS}", b"y")
    run.finish()
    assert system.cat(url, recursive=True, on_error="omit") == {f"/{tmp_path.name}/logs/a/{EVENTS}": b"xy"}
