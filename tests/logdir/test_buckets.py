"""Logs in S3 and GCS, on moto and an emulator, with a delay on every request."""

import os
import sys
from functools import partial
from itertools import count

import pytest

from tests.support.buckets import SECRET_KEY
from tests.support.events import NAME, header, open_library, refresh, scalars
from tests.support.programs import run, run_json, run_process, wait_for
from tfinspect.formats.io import remote_file
from tfinspect.formats.io.files import open_file
from tfinspect.formats.io.folders import stamp_of
from tfinspect.formats.io.urls import clean_url, for_fsspec
from tfinspect.logdir import remote_event_file
from tfinspect.model.problem import ReplacedError
from tfinspect.queries.findings import weights

KEY = f"logs/train/{NAME}"


def losses(state, name="train"):
    return state.runs[name].points("loss").value.tolist()


def once(action, when):
    """A hook for `Bucket.before` that acts at the first request that passes a test."""
    done = []

    def before(request):
        if when(request) and not done:
            done.append(request)
            action()

    return before


def test_more_than_a_page_of_keys_is_listed_in_pages_and_read_concurrently(bucket):
    for number in range(1050):
        bucket.put(f"logs/images/{number}.png", b"x")
    for number in range(30):
        bucket.put(f"logs/trial{number}/{NAME}", header() + scalars(range(number + 1)))
    bucket.put(f"logs2/other/{NAME}", header())
    listed = run_json("ls", f"{bucket.url}/logs/")["runs"]
    assert {each["name"]: each["scalars"] for each in listed} == {f"trial{n}": {"loss": n + 1} for n in range(30)}
    assert sum(each.is_download for each in bucket.requests) == 30
    assert not any("png" in each.key for each in bucket.requests)
    assert bucket.most_at_once > 4
    # GCS's driver asks in two ways at once whether an object is still the same, and some of those requests come twice.
    requests_a_file = 2 if bucket.url.startswith("s3") else 4
    assert len(bucket.requests) <= 30 * requests_a_file + 20


def test_only_the_new_bytes_of_a_grown_event_file_are_fetched(bucket):
    content = header() + scalars(range(5000))
    bucket.put(KEY, content)
    library = open_library(f"{bucket.url}/logs")
    bucket.requests.clear()
    refresh(library)
    assert not bucket.downloaded_bytes()
    more = scalars(range(5000, 5010))
    bucket.put(KEY, content + more[:-7])
    assert len(losses(refresh(library))) == 5009
    bucket.put(KEY, content + more)
    assert losses(refresh(library)) == list(range(5010))
    assert bucket.downloaded_bytes() < len(more) + 1024


@pytest.mark.parametrize("steps", [990, 1000, 1010])
def test_an_event_file_that_differs_only_in_its_middle_is_read_again(bucket, steps):
    bucket.put(KEY, header() + scalars(range(1000)))
    library = open_library(f"{bucket.url}/logs")
    bucket.put(KEY, header() + scalars(range(steps), value=lambda step: -1 if step == 500 else step))
    assert losses(refresh(library)) == [-1 if step == 500 else step for step in range(steps)]


@pytest.mark.parametrize("nth", [1, 3])
def test_an_event_file_that_is_replaced_during_the_read_shows_only_the_new_one(bucket, monkeypatch, nth):
    monkeypatch.setattr(remote_event_file, "_TURN_BYTES", 20_000)
    bucket.put(KEY, header() + scalars(range(2000)))
    other = header(1.8e9) + scalars(range(2100), value=lambda step: -step, wall_time=1.8e9)
    downloads = count(1)
    bucket.before = once(lambda: bucket.put(KEY, other), lambda each: each.is_download and next(downloads) == nth)
    state = open_library(f"{bucket.url}/logs").state
    assert losses(state) == [-step for step in range(2100)]
    assert not state.runs["train"].problems


def test_a_large_read_is_split_and_never_gives_two_versions(bucket, monkeypatch):
    monkeypatch.setattr(remote_file, "_REQUEST_BYTES", 1000)
    url = f"{bucket.url}/blob"
    bucket.put("blob", b"a" * 8000)
    downloads = count(1)
    bucket.before = once(lambda: bucket.put("blob", b"b" * 8000), lambda each: each.is_download and next(downloads) > 3)
    with pytest.raises(ReplacedError), open_file(url) as file:
        file.read(0, 8000)
    assert bucket.most_at_once > 4
    bucket.put("blob", b"a" * 8000)  # What was fetched in between must not have been kept for this version.
    stamp_of(url)
    with open_file(url) as file:
        assert file.read(0, 9000) == b"a" * 8000


@pytest.mark.parametrize("last_download", [False, True])
def test_a_profile_that_is_replaced_during_the_read_gives_the_new_answer(bucket, recorded, last_download):
    old, new = (next((recorded / name).rglob("*.xplane.pb")) for name in ("fit", "fit_deeper"))
    for key in ("a.xplane.pb", "b.xplane.pb"):
        bucket.put(key, old.read_bytes())
    run("ops", f"{bucket.url}/b.xplane.pb")
    nth = sum(each.is_download for each in bucket.requests) if last_download else 1
    downloads = count(1)
    replace = partial(bucket.put, "a.xplane.pb", new.read_bytes())
    bucket.before = once(replace, lambda each: each.is_download and next(downloads) == nth)
    answer = run_json("ops", f"{bucket.url}/a.xplane.pb")
    assert answer["ops"] == run_json("ops", new)["ops"]


def test_a_second_process_fetches_nothing_until_the_object_changes(s3):
    s3.put(KEY, header() + scalars(range(10)))
    arguments = ("scalars", f"{s3.url}/logs", "--tag", "loss", "--json")
    first = run(*arguments).stdout
    s3.requests.clear()
    assert run_process(*arguments).stdout == first
    assert not s3.downloaded_bytes()
    s3.put(KEY, header() + scalars(range(10), value=lambda step: 7.5))
    assert "7.5" in run(*arguments).stdout


def test_throttled_requests_are_retried(bucket):
    bucket.put(KEY, header() + scalars(range(10)))
    status = 503 if bucket.url.startswith("s3") else 429
    throttled = set()

    def throttle_each_kind_once(request):
        if request.is_download not in throttled:
            throttled.add(request.is_download)
            return status
        return None

    bucket.before = throttle_each_kind_once
    assert losses(open_library(f"{bucket.url}/logs").state) == list(range(10))
    assert throttled == {True, False}


def test_runs_stay_while_a_bucket_fails_and_nothing_is_called_damaged(bucket, samples):
    bucket.put(KEY, header() + scalars(range(10)))
    library = open_library(f"{bucket.url}/logs")
    bucket.before = lambda request: 400
    state = refresh(library)
    assert len(losses(state)) == 10
    assert [problem.code for problem in state.problems] == ["unchecked"]

    bucket.put(KEY, header() + scalars(range(20)))
    bucket.put("logs/train/a.xplane.pb", next(samples.rglob("*.xplane.pb")).read_bytes())
    bucket.before = lambda request: 400 if request.is_download else None
    state = refresh(library)
    assert not state.problems
    assert [problem.code for problem in state.runs["train"].problems] == ["unchecked"] * 2
    answer = run_json("check", f"{bucket.url}/logs")
    assert not answer["findings"] and len(answer["runs"][0]["skipped"]) >= 2

    bucket.before = lambda request: None
    state = refresh(library)
    assert len(losses(state)) == 20 and state.runs["train"].of_kind("profile")
    assert not state.runs["train"].problems


def test_keys_that_no_disk_would_have(s3):
    s3.put("logs/", b"")
    s3.put("logs/train/", b"")
    for folder in ("/twice", "a b+c%20é", "../above", "lr=0.1"):
        s3.put(f"logs/{folder}/{NAME}", header() + scalars(range(3)))
    state = open_library(f"{s3.url}/logs").state
    assert {name: len(losses(state, name)) for name in state.runs} == dict.fromkeys(
        ["a b+c%20é", "above", "lr=0.1", "twice"], 3
    )
    assert list(open_library(f"mine={s3.url}/logs/lr=0.1").state.runs) == ["mine"]


def test_a_user_who_may_only_list_below_the_prefix(s3):
    s3.put(KEY, header() + scalars(range(3)))
    s3.before = lambda request: 403 if request.key == "logs" else None
    assert [each["name"] for each in run_json("ls", f"{s3.url}/logs")["runs"]] == ["train"]


def test_the_server_follows_a_bucket_that_is_empty_at_first(s3, serve):
    server = serve("--logdir", f"{s3.url}/logs", "--poll", "0.2").loaded()
    for steps in (5, 9):
        s3.put(KEY, header() + scalars(range(steps)))
        wait_for(lambda steps=steps: server.runs().get("train", {}).get("scalars") == {"loss": steps})
    s3.delete(KEY)
    wait_for(lambda: not server.runs())


@pytest.fixture(scope="module")
def large_checkpoint(tf, tmp_path_factory):
    folder = tmp_path_factory.mktemp("large")
    variables = [tf.Variable(tf.ones([256, 1024]), name=f"layer{number}/kernel") for number in range(4)]
    tf.train.Checkpoint(variables=variables).write(str(folder / "ckpt"))
    return folder


def test_a_checkpoint_is_listed_and_checked_without_its_values(bucket, large_checkpoint, monkeypatch):
    monkeypatch.setattr(weights, "FETCHED_BYTES", 1 << 20)
    url = bucket.copy(large_checkpoint, "run")
    assert run_json("ckpt", "ls", f"{url}/ckpt")["tensors"] == run_json("ckpt", "ls", large_checkpoint)["tensors"]
    assert any("were not fetched" in note for note in run_json("check", url)["runs"][0]["skipped"])
    assert bucket.downloaded_bytes(".data-") < 1024  # The variables' names lie there.
    remote, local = (run_json("ckpt", "ls", path, "--stats")["tensors"] for path in (url, large_checkpoint))
    assert remote == local
    assert bucket.downloaded_bytes(".data-") < (4 << 20) + 2048


def test_refused_credentials_are_a_clear_error(bucket):
    bucket.before = lambda request: 403
    said = run("check", f"{bucket.url}/logs", code=2).stderr
    assert f"{bucket.url}/logs: credentials for it are missing or were refused" in said
    assert said.count("\n") == 1


@pytest.mark.parametrize(
    ("settings", "expected"),
    [
        ({"AWS_ACCESS_KEY_ID": "", "AWS_SECRET_ACCESS_KEY": ""}, "Unable to locate credentials). Set AWS_"),
        ({"AWS_ENDPOINT_URL": f"nonsense {SECRET_KEY}"}, "Invalid endpoint"),
    ],
)
def test_missing_credentials_are_a_clear_error_and_no_secret_is_printed(s3, settings, expected):
    done = run_process("serve", "--logdir", f"{s3.url}/logs", code=2, env=os.environ | settings)
    assert expected in done.stderr and SECRET_KEY not in done.stderr + done.stdout


@pytest.mark.parametrize(
    "url",
    [
        "s3://id:se/sa+me@bucket/logs",
        "ftp://ada:sesame@127.0.0.1:9/logs",
        "http://127.0.0.1:9/a.xplane.pb?X-Amz-Signature=sesame",
        "zip://logs::ftp://ada:sesame@127.0.0.1:9/a.zip",
        "ftp://ada@home:sesame@127.0.0.1:9/logs",
        "ftp://ada:se@same@127.0.0.1:9/logs",
        "https://sesame@127.0.0.1:9/logs",
        "webhdfs://127.0.0.1:9/logs?delegation=sesame",
    ],
)
def test_a_url_with_a_secret_is_refused_and_not_repeated(url):
    said = run("ls", url, code=2).stderr
    assert "holds a password or a signature" in said and "sa" not in said.partition(" it holds")[0]


@pytest.mark.parametrize(
    "url", ["zip://logs::sftp://ada@host/a.zip", "zip://a::s3://b/x@2.zip", "github://a:b@main", "http://host:80/a@2"]
)
def test_an_at_sign_alone_is_no_secret(url):
    assert for_fsspec(clean_url(url)) == url


@pytest.mark.parametrize(("url", "driver", "extra"), [("s3://none/a", "s3fs", "s3"), ("gs://none/a", "gcsfs", "gcs")])
def test_a_missing_driver_names_its_extra(tmp_path, url, driver, extra):
    (tmp_path / f"{driver}.py").write_text("raise ImportError")
    environment = os.environ | {"PYTHONPATH": os.pathsep.join([str(tmp_path), *sys.path])}
    assert f"pip install '.[{extra}]'" in run_process("ls", url, code=2, env=environment).stderr
