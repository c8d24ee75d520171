import gc
import os
import shutil
import signal
from contextlib import ExitStack
from functools import cache, partial
from pathlib import Path

import pytest
from filelock import FileLock
from hypothesis import HealthCheck, settings

from tests.support.buckets import GCS, S3, keep_clouds_out_of_reach
from tests.support.demo import write_demo
from tests.support.programs import Server

os.environ["CUDA_VISIBLE_DEVICES"] = "-1"
os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "2")
os.environ.pop("TFINSPECT_TOKEN", None)
keep_clouds_out_of_reach()
# A shell's background job ignores Ctrl-C, and so would every program that a test starts and then interrupts.
signal.signal(signal.SIGINT, signal.default_int_handler)
settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, max_examples=120, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")


@pytest.fixture(autouse=True)
def _small_heap():
    """TensorFlow keeps every test's graphs. Frozen, they slow neither the collector nor a guard's search."""
    yield
    gc.collect()
    gc.freeze()


@pytest.fixture(scope="session", autouse=True)
def _own_disk_cache(tmp_path_factory):
    """No test touches the user's cache."""
    os.environ["TFINSPECT_CACHE_DIR"] = str(tmp_path_factory.mktemp("cache"))
    os.environ["TFINSPECT_STAGING_DIR"] = str(tmp_path_factory.mktemp("staging"))


@pytest.fixture(scope="session")
def shared(tmp_path_factory):
    """`shared(name, write)` is a folder that `write` fills once for all workers. Tests must not change it.

    With TFINSPECT_TEST_INPUTS set to a folder they are kept there, so that a later run need not train again.
    """
    own = tmp_path_factory.getbasetemp()
    root = own.parent if "PYTEST_XDIST_WORKER" in os.environ else own
    root = Path(os.environ.get("TFINSPECT_TEST_INPUTS", root)).absolute()
    root.mkdir(parents=True, exist_ok=True)

    def folder(name, write):
        with FileLock(root / f"{name}.lock"):
            if not (done := root / f"{name}.done").exists():
                shutil.rmtree(root / name, ignore_errors=True)
                (root / name).mkdir()
                write(root / name)
                done.touch()
        return root / name

    return folder


@pytest.fixture(scope="session")
def tf():
    import tensorflow

    return tensorflow


@pytest.fixture(scope="session")
def demo(shared):
    """The folder of a real `tfinspect demo`, with the runs of `support.own_logs` beside its stories."""
    return shared("demo", write_demo)


@pytest.fixture(scope="session")
def mnist(demo):
    """A v1 run with name scopes, `add_run_metadata` and a Saver."""
    return demo / "session" / "train"


@pytest.fixture(scope="session")
def demo_server(demo):
    server = Server("--logdir", demo).loaded()
    yield server
    server.stop()


@pytest.fixture
def serve():
    servers = []

    def start(*arguments, **options):
        servers.append(Server(*arguments, **options))
        return servers[-1]

    yield start
    for server in servers:
        server.stop()


@pytest.fixture(scope="session")
def cnn_profile(shared):
    """The folder of a fresh profile of the CNN in `support.models`, for each set of options to `compile`."""
    from tests.support.models import profile_cnn

    def folder(**options):
        return shared("-".join(map(str, ["cnn", *options, *options.values()])), partial(profile_cnn, **options))

    return folder


@pytest.fixture(scope="session")
def memory_runs(shared):
    """The folder of `support.memory_runs`: real profiles with allocations, and real logs of running out."""
    from tests.support.memory_runs import record_all

    return shared("memory", record_all)


@pytest.fixture(scope="session")
def debug_dumps(shared):
    """The folder of `support.dumps`: a dump by tfdbg in each of its modes."""
    from tests.support.dumps import dump_all

    return shared("dumps", dump_all)


@pytest.fixture(scope="session")
def recorded(tmp_path_factory):
    """The runs in `tests/recorded`, a folder each. Tests must not change them."""
    folder = tmp_path_factory.mktemp("recorded")
    for archive in Path(__file__).with_name("recorded").glob("*.tar.xz"):
        shutil.unpack_archive(archive, folder / archive.name.removesuffix(".tar.xz"))
    return folder


@pytest.fixture(scope="session")
def samples(shared):
    """The folder of `support.samples`: a small real file of every format."""
    from tests.support.samples import write_samples

    return shared("samples", write_samples)


@pytest.fixture(scope="session")
def _clouds():
    """The local stand-ins for S3 and GCS, each started when it is first asked for."""
    with ExitStack() as stack:
        yield cache(lambda kind: stack.enter_context(kind()))


@pytest.fixture
def s3(_clouds):
    """A new, empty bucket on moto."""
    return _clouds(S3).new_bucket()


@pytest.fixture
def gcs(_clouds):
    """A new, empty bucket on the GCS emulator."""
    return _clouds(GCS).new_bucket()


@pytest.fixture(params=["s3", "gcs"])
def bucket(request):
    return request.getfixturevalue(request.param)
