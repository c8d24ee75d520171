import functools
import os
import shutil
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

from tests.support.programs import Server

os.environ["CUDA_VISIBLE_DEVICES"] = "-1"
os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "2")
os.environ.pop("TFINSPECT_TOKEN", None)
settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, max_examples=120, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def tf():
    import tensorflow

    return tensorflow


@pytest.fixture(scope="session")
def demo(tmp_path_factory):
    """The folder of a real `tfinspect demo`, which TensorFlow wrote just now. Tests must not change it."""
    folder = tmp_path_factory.mktemp("demo")
    Server("--logdir", folder, command="demo").loaded().stop()
    return folder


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
def cnn_profile(tmp_path_factory):
    """The folder of a fresh profile of the CNN in `support.models`, for each set of options to `compile`."""
    from tests.support.models import profile_cnn

    @functools.cache
    def folder(**options):
        return profile_cnn(tmp_path_factory.mktemp("cnn"), **options)

    return folder


@pytest.fixture(scope="session")
def memory_runs(tmp_path_factory):
    """The folder of `support.memory_runs`: real profiles with allocations, and real logs of running out."""
    from tests.support.memory_runs import record_all

    return record_all(tmp_path_factory.mktemp("memory"))


@pytest.fixture(scope="session")
def debug_dumps(tmp_path_factory):
    """The folder of `support.dumps`: a dump by tfdbg in each of its modes."""
    from tests.support.dumps import dump_all

    return dump_all(tmp_path_factory.mktemp("dumps"))


@pytest.fixture(scope="session")
def recorded(tmp_path_factory):
    """The runs in `tests/recorded`, a folder each. Tests must not change them."""
    folder = tmp_path_factory.mktemp("recorded")
    for archive in Path(__file__).with_name("recorded").glob("*.tar.xz"):
        shutil.unpack_archive(archive, folder / archive.name.removesuffix(".tar.xz"))
    return folder


@pytest.fixture(scope="session")
def samples(tmp_path_factory):
    """The folder of `support.samples`: a small real file of every format. Tests must not change them."""
    from tests.support.samples import write_samples

    return write_samples(tmp_path_factory.mktemp("samples"))
