"""Real failures of each cause, and the forms that older versions and other machines give a log."""

import gzip
import json
import re
import tracemalloc
from dataclasses import replace

import pytest

from tests.support.programs import run, run_json
from tfinspect.analysis.memory.failure import cause_of, sentence
from tfinspect.analysis.memory.remedies import remedies
from tfinspect.formats.oom.log_search import LogSearch
from tfinspect.formats.oom.log_signs import Sighting
from tfinspect.formats.oom.oom_log import read_log
from tfinspect.queries.memory.out_of_memory import describe_failure
from tfinspect.queries.memory.same_size import RunTensor

MIB = 1 << 20


def failure_in(text):
    log = read_log([text])
    return log.failures[log.fatal]


@pytest.mark.parametrize(
    ("name", "requested", "op", "shape", "words", "remedy"),
    [
        ("full", 8, "", [8, 1 << 18], "Memory was full", "a list that keeps"),
        ("fragmented", 64, "RandomStandardNormal", [64, 1 << 18], "Memory was fragmented", "Keep shapes the same"),
        ("too_large", 512, "wide", [1024, 1 << 17], "One tensor is larger than", "well below 512"),
    ],
)
def test_a_real_failure(memory_runs, name, requested, op, shape, words, remedy):
    found = run_json("memory", memory_runs / name / "job.err")["oom"]
    assert (found["cause"], found["requested_bytes"], found["limit_bytes"]) == (name, requested * MIB, 256 * MIB)
    assert op in found["op"] and (found["dtype"], found["shape"]) == ("float32", shape) and len(found["failures"]) == 1
    assert sum(stretch["used_bytes"] for stretch in found["chunk_map"]) == found["in_use_bytes"]
    assert found["largest_free_bytes"] < found["requested_bytes"]
    printed = run("memory", memory_runs / name).stdout
    assert words in printed and remedy in printed and "TF_CPU_BFC_MEM_LIMIT_IN_MB" in printed and "cuda" not in printed
    on_a_gpu = failure_in((memory_runs / name / "job.err").read_text().replace(found["allocator"], "GPU_0_bfc"))
    assert ("cuda_malloc_async" in str(remedies(on_a_gpu))) == (name == "fragmented")


def test_under_xla_there_is_no_shape(memory_runs):
    found = run_json("memory", memory_runs / "too_large_xla")["oom"]
    assert (found["cause"], found["by_xla"], found["shape"]) == ("too_large", True, None)
    assert "jit_compile=False" in str(found["remedies"])


def test_the_runs_checkpoint_offers_candidates(memory_runs):
    largest = run_json("memory", memory_runs / "full")["oom"]["sizes"][0]
    assert [(c["name"], c["source"]) for c in largest["candidates"]] == [("net/table", "checkpoint")]


SAVINGS = {
    "windows": lambda text: text.replace("\n", "\r\n").encode("utf-16"),
    "old Mac": lambda text: text.replace("\n", "\r").encode(),
    "Latin-1": lambda text: f"caf\xe9 {text}".encode("latin-1", "replace"),
    "rotated while it was written": lambda text: bytes(9001) + text.encode(),
    "JSON lines": lambda text: "".join(json.dumps({"log": f"{line}\n"}) + "\n" for line in text.split("\n")).encode(),
    "no timestamps": lambda text: re.sub(r"(?m)^[IWE]\d{4} .*?\] ", "", text).encode(),
    "a prefix and colours": lambda text: re.sub(r"(?m)^(.*)$", "[rank0]: \x1b[31m\\1\x1b[0m", text).encode(),
    "from a web page": lambda text: text.replace("  ", " \xa0").encode(),
    "gzip": lambda text: gzip.compress(text.encode()),
}


@pytest.mark.parametrize("saving", SAVINGS)
def test_however_it_was_saved(memory_runs, tmp_path, saving):
    original = memory_runs / "fragmented/job.err"
    (tmp_path / "job.log").write_bytes(SAVINGS[saving](original.read_text()))
    assert run_json("memory", tmp_path)["oom"] == run_json("memory", original)["oom"]


def test_it_reads_the_same_in_any_pieces_and_from_a_pipe(memory_runs):
    text = (memory_runs / "too_large/job.err").read_text()
    assert read_log(text[at : at + 97] for at in range(0, len(text), 97)) == read_log([text])
    assert json.loads(run("memory", "-", "--json", input=text).stdout)["oom"]["cause"] == "too_large"


OLD = """\
I tensorflow/core/common_runtime/bfc_allocator.cc:656] Bin for 3.00MiB was 2.00MiB, Chunk State:
I tensorflow/core/common_runtime/bfc_allocator.cc:674] Chunk at 0x700000000 of size 1048576
I tensorflow/core/common_runtime/bfc_allocator.cc:674] Chunk at 0x700300000 of size 3145728
I tensorflow/core/common_runtime/bfc_allocator.cc:683] Free at 0x700100000 of size 2097152
I tensorflow/core/common_runtime/bfc_allocator.cc:683] Free at 0x700600000 of size 2097152
I tensorflow/core/common_runtime/bfc_allocator.cc:698] Stats:
Limit:                     8388608
InUse:                     4194304
MaxInUse:                  8388608
W tensorflow/core/common_runtime/bfc_allocator.cc:271] Ran out of memory trying to allocate 3.00MiB.  See logs.
W tensorflow/core/framework/op_kernel.cc:940] Resource exhausted: OOM when allocating tensor with shape[768,1024]
\t [[Node: fc/MatMul = MatMul[T=DT_FLOAT](x, w)]]
"""


def test_the_form_of_2016_has_its_request_after_the_dump():
    log = read_log([OLD + OLD.replace("3.00MiB", "5.00MiB").replace("768", "1280")])
    assert [(f.requested_bytes, cause_of(f)) for f in log.failures] == [(3 * MIB, "fragmented"), (5 * MIB, "full")]
    first = log.failures[0]
    assert (log.fatal, first.op, first.shape, first.largest_free_bytes) == (1, "fc/MatMul", (768, 1024), 2 * MIB)
    assert [stretch.used_bytes // MIB for stretch in first.chunk_map] == [1, 0, 3, 0]


@pytest.mark.parametrize("piece", [7, 100, 1 << 30])
def test_a_cr_ends_a_line_only_in_a_log_without_lf(piece):
    def lines_of_failures(text):
        return [
            failure.line for failure in read_log(text[at : at + piece] for at in range(0, len(text), piece)).failures
        ]

    assert lines_of_failures(f"a\nb\n{OLD}".replace("\n", "\r")) == [3]
    assert lines_of_failures(f"1/3\r2/3\r3/3\nb\r\n{OLD}") == [3]
    assert lines_of_failures("1/3\r2/3\rOOM when allocating tensor with shape[2]\rb\n") == [1]


def test_a_whole_dump_in_one_json_string():
    record = json.dumps({"msg": f"\U0001f525 \x1b[31m{OLD}".replace("Limit:", "\x1b[0mLimit:"), "at": "C:\\new"})
    assert failure_in(record.replace("/", "\\/")) == failure_in(OLD)


def test_only_the_error_line():
    error = "OOM when allocating tensor with shape[4096,4096,64] and type half on /job:a/device:GPU:0 by allocator G\n"
    found = failure_in(error + "\t [[{{node a/b}}]]\n" + error)
    assert (found.requested_bytes, found.dtype, found.op, cause_of(found)) == (2048 * MIB, "float16", "a/b", None)
    assert cause_of(failure_in(f"Created device /job:a/device:GPU:0 with 1500 MB memory:\n{error}")) == "too_large"
    assert failure_in("RESOURCE_EXHAUSTED: Out of memory while trying to allocate 4096 bytes.").requested_bytes == 4096
    assert failure_in("ResourceExhaustedError: failed to allocate memory [Op:AddV2]").op == "AddV2"


def test_a_huge_tensor_gets_advice_on_shapes_even_without_a_dump():
    found = failure_in("OOM when allocating tensor with shape[300000,300000] and type float on x by allocator mklcpu")
    assert cause_of(found) is None and "broadcast" in remedies(found)[1]


def test_a_pool_that_could_not_grow_points_at_another_process():
    found = failure_in(OLD.replace("Limit:                     8388608", "Limit: 1073741824"))
    assert "got only 8.00 MiB of its limit of 1.00 GiB" in sentence(found) and "nvidia-smi" in remedies(found)[0]


@pytest.mark.parametrize(("gibibytes", "cause"), [(40, "full"), (100, "too_large")])
def test_a_cpus_default_limit_is_not_taken_for_the_machines_memory(gibibytes, cause):
    request = f"Allocator (bfc_cpu_allocator_for_gpu) ran out of memory trying to allocate {gibibytes}GiB\n"
    error = f"OOM when allocating tensor with shape[{gibibytes * 256},{MIB}] and type float"
    found = describe_failure(
        read_log([f"{request}Total bytes in pool: {MIB}\nLimit: 64.00GiB\nInUse: 1.00MiB\n{error}"]), "job.err"
    )
    assert (found.cause, found.limit_bytes) == (cause, None) and "machine's own memory" in found.message
    assert not re.search("64|nvidia|well below", found.message + str(found.remedies))


def test_chunks_that_were_cut_away_are_noticed():
    assert failure_in(re.sub(r".*0x700300000.*\n", "", OLD)).lacks_chunks and not failure_in(OLD).lacks_chunks


def test_cudas_own_pool_is_never_fragmented():
    found = failure_in(
        "E a.cc:361] gpu_async_0 cuMemAllocAsync failed to allocate 2097152 bytes: CUDA_ERROR_OUT_OF_MEMORY\n"
        " Reported by CUDA: Free memory/Total memory: 1048576/16777216\n"
        "E a.cc:366] Stats: Limit: 0\nInUse: 15000000\n"
    )
    assert (cause_of(found), found.limit_bytes, found.allocator) == ("full", 16 * MIB, "gpu_async_0")
    assert "only 1.00 MiB of" in sentence(found) and "malloc_async" not in str(remedies(found))


@pytest.mark.parametrize(("free_mib", "cause"), [(4, "full"), (16, "fragmented")])
def test_the_gaps_in_a_full_allocator_are_no_fragmentation(free_mib, cause):
    sizes = {"limit_bytes": 128 * MIB, "pool_bytes": 128 * MIB, "in_use_bytes": (128 - free_mib) * MIB}
    found = replace(failure_in(OLD), requested_bytes=3 * MIB, **sizes)
    assert cause_of(found) == cause
    assert sentence(found).endswith("only 4.00 MiB of 128 MiB were free, in smaller pieces.") == (cause == "full")
    at_its_limit = replace(found, allocator="gpu_async_0", in_use_bytes=127 * MIB, device_free_bytes=free_mib * MIB)
    assert cause_of(at_its_limit) == "full" and "pieces" not in sentence(at_its_limit)


def test_the_drivers_refusal_counts_only_where_nothing_else_failed():
    line = "I cuda_driver.cc:763] failed to allocate 10.76G (11554717696 bytes) from device: CUDA_ERROR_OUT_OF_MEMORY\n"
    assert "The driver refused 10.8 GiB" in sentence(failure_in(line * 3))
    assert [failure.by_driver for failure in read_log([line + OLD]).failures] == [False]


def test_a_copy_that_failed_never_says_resource_exhausted():
    found = failure_in(OLD.rpartition("W tensorflow")[0] + "InternalError: Dst tensor is not initialized.")
    assert cause_of(found) == "fragmented" and "copy" in found.op


def test_a_log_without_a_failure_says_so_and_is_no_run(tmp_path):
    warning = "Allocator (GPU_0_bfc) ran out of memory trying to allocate 2.1GiB with freed_by_count=0. The caller "
    (tmp_path / "a.log").write_text(f"{warning}indicates that this is not a failure, but\nRate Limit: 5\n")
    (tmp_path / "b.log").write_text("Epoch 1/5\n")
    assert "That is no failure" in run("memory", tmp_path / "a.log", code=2).stderr
    assert "b.log: it tells of no allocation that failed" in run("memory", tmp_path / "b.log", code=2).stderr
    assert run_json("ls", tmp_path)["runs"] == []


def test_a_long_log_is_read_in_bounded_memory():
    def peak(repeats):
        tracemalloc.start()
        log = read_log(OLD + "\r1/9 [=>..]" * 10_000 for _ in range(repeats))
        size = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        assert len(log.failures) + log.left_out == repeats
        return size

    assert peak(240) < 1.5 * peak(60)


def test_an_error_that_the_search_finds_is_reported_whatever_follows_it_on_its_line(tmp_path):
    (tmp_path / "job.log").write_text("ERROR ResourceExhaustedError: failed to allocate memory (rank 0)\n")
    assert [finding["id"] for finding in run_json("check", tmp_path, code=1)["findings"]] == ["out-of-memory"]


def test_a_harmless_warning_that_was_half_written_is_no_failure_once_it_is_whole(tmp_path):
    path = tmp_path / "job.log"
    search = LogSearch(str(path))

    def sighting_after(text):
        with path.open("a") as file:
            file.write(text)
        search.plan(0)
        while search.search_block():
            pass
        return search.sighting

    request = "Allocator (GPU_0_bfc) ran out of memory trying to allocate 2.1GiB"
    assert sighting_after("Epoch 1/5\n" * 1000 + request) == Sighting.FAILURE
    assert search.can_go_on() and sighting_after(" with freed_by_count=0.\n") == Sighting.NOTHING
    assert sighting_after(request) == sighting_after(" (rounded to 256)\n") == sighting_after("a\n") == Sighting.FAILURE


def test_a_tensor_without_elements_is_no_candidate():
    tensors = [RunTensor(f"{rows} rows", "float32", (rows, MIB // 4), "checkpoint") for rows in (0, 1)]
    (size,) = (size for size in describe_failure(read_log([OLD]), "job.err", tensors).sizes if size.bytes == MIB)
    assert [tensor.name for tensor in size.candidates] == ["1 rows"]
