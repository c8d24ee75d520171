"""The cache on disk: its bound, its privacy, and what it does about damage and about other processes."""

import os
import subprocess
import sys

import pytest

from tfinspect.formats.io import disk_cache as module
from tfinspect.formats.io.disk_cache import DiskCache, disk_cache
from tfinspect.model.problem import InputError

MIB = 1 << 20


@pytest.fixture
def folder(tmp_path):
    return tmp_path / "entries"


def content_of(cache, key):
    found = cache.get(key)
    return None if found is None else found.tobytes()


def test_pieces_come_back_joined_and_only_under_their_key(folder):
    DiskCache(folder, MIB).put(("a", 1), [b"one ", b"two"])
    assert content_of(DiskCache(folder, MIB), ("a", 1)) == b"one two"
    assert content_of(DiskCache(folder, MIB), ("a", 2)) is None


def test_it_stays_within_its_limit_and_keeps_what_is_in_use(folder):
    cache = DiskCache(folder, MIB)
    cache.put("in use", [b"kept"])
    for number in range(100):
        cache.put(number, [bytes(50_000)])
        assert sum(entry.stat().st_size for entry in folder.iterdir()) <= MIB
        for entry in folder.iterdir():  # The file system's clock is too coarse to tell these moments apart.
            os.utime(entry, ns=(0, entry.stat().st_mtime_ns - 10**9))
        assert content_of(cache, "in use") == b"kept"
    assert cache.get(0) is None and cache.get(99) is not None


def test_an_entry_that_would_fill_it_is_left_out(folder):
    cache = DiskCache(folder, MIB)
    cache.put("small", [b"kept"])
    cache.put("large", [bytes(MIB)])
    assert cache.get("large") is None and content_of(cache, "small") == b"kept"


def test_trimming_deletes_nothing_but_entries(folder):
    folder.mkdir(0o700)
    (folder / "notes.txt").write_bytes(bytes(2 * MIB))
    DiskCache(folder, MIB).put("a", [b"a"])
    assert (folder / "notes.txt").exists()


@pytest.mark.parametrize(
    "damage",
    [lambda data: b"", lambda data: data[:40], lambda data: data[:-1], lambda data: data[:-1] + b"!"],
    ids=["empty", "half a header", "cut", "changed"],
)
def test_a_damaged_entry_is_missing_until_it_is_stored_again(folder, damage):
    cache = DiskCache(folder, MIB)
    cache.put("a", [b"content"])
    (entry,) = folder.iterdir()
    entry.write_bytes(damage(entry.read_bytes()))
    assert cache.get("a") is None
    cache.put("a", [b"content"])
    assert content_of(cache, "a") == b"content"


def test_an_entry_under_anothers_name_is_not_given_out(folder):
    cache = DiskCache(folder, MIB)
    cache.put("a", [b"a"])
    cache.put("b", [b"b"])
    first, second = folder.iterdir()
    first.write_bytes(second.read_bytes())
    assert [content_of(cache, key) for key in "ab"] in ([b"a", None], [None, b"b"])


def test_other_code_of_ours_is_never_answered(folder, monkeypatch):
    DiskCache(folder, MIB).put("a", [b"a"])
    monkeypatch.setattr(module, "_code_digest", lambda: b"another version")
    assert DiskCache(folder, MIB).get("a") is None


def test_only_its_user_can_read_it_whatever_the_umask(folder):
    earlier = os.umask(0)
    try:
        DiskCache(folder, MIB).put("a", [b"a"])
    finally:
        os.umask(earlier)
    assert [path.stat().st_mode & 0o777 for path in (folder, *folder.iterdir())] == [0o700, 0o600]


def test_a_folder_that_others_may_write_into_is_not_used(folder):
    cache = DiskCache(folder, MIB)
    cache.put("a", [b"a"])
    folder.chmod(0o777)
    cache.put("b", [b"b"])
    assert cache.get("a") is None and len(list(folder.iterdir())) == 1


def test_a_folder_that_cannot_be_made_fails_nothing(tmp_path):
    (tmp_path / "file").touch()
    cache = DiskCache(tmp_path / "file" / "entries", MIB)
    cache.put("a", [b"a"])
    assert cache.get("a") is None


_SHARER = """
import sys, pathlib, random
from tfinspect.formats.io.disk_cache import DiskCache
cache, rng, hits = DiskCache(pathlib.Path(sys.argv[1]), 1 << 20), random.Random(sys.argv[2]), 0
for _ in range(1500):
    key = rng.randrange(40)
    content = bytes([key]) * (1000 * key + 1)
    found = cache.get(key)
    assert found is None or found.tobytes() == content
    hits += found is not None
    cache.put(key, [content])
print(hits)
"""


def test_two_processes_share_it_while_both_trim_it(folder):
    commands = [[sys.executable, "-c", _SHARER, str(folder), seed] for seed in "12"]
    processes = [subprocess.Popen(command, stdout=subprocess.PIPE) for command in commands]
    assert all(int(process.communicate()[0]) > 100 and process.returncode == 0 for process in processes)
    assert sum(entry.stat().st_size for entry in folder.iterdir()) <= MIB


def test_its_settings(tmp_path, monkeypatch):
    monkeypatch.setenv("TFINSPECT_CACHE_DIR", str(tmp_path))
    monkeypatch.setenv("TFINSPECT_CACHE_SIZE", "0")
    disk_cache().put("a", [b"a"])
    assert disk_cache().get("a") is None and not list(tmp_path.iterdir())
    monkeypatch.setenv("TFINSPECT_CACHE_SIZE", "plenty")
    with pytest.raises(InputError, match=r"TFINSPECT_CACHE_SIZE.*plenty"):
        disk_cache()


def test_a_process_whose_code_was_upgraded_under_it_shares_no_entry(monkeypatch):
    monkeypatch.setattr(module, "IMPORTED_AT_NS", 0)
    assert module._code_digest.__wrapped__() != module._code_digest.__wrapped__()
