"""Builds the slim image and runs it as the compose file does. Needs root, buildah, debootstrap and docker-compose.

It needs no engine and no registry: the base is bootstrapped from Debian's packages. `--gpu` also builds the other
image, and trains in it on the CPU.
"""

import json
import os
import re
import shutil
import signal
import subprocess
import sys
import tarfile
import time
from pathlib import Path

import httpx
import psutil

from tests.support.programs import wait_for

ROOT = Path(__file__).resolve().parent.parent
WORK = ROOT / "tmp" / "image"
BUILDAH = ["buildah", "--root", str(WORK / "storage"), "--runroot", str(WORK / "run"), "--storage-driver", "vfs"]
#: No entry in /etc/passwd has it.
USER = "4242:4242"
os.environ["BUILDAH_ISOLATION"] = "chroot"


def call(*command: object, **options: object) -> str:
    return subprocess.run(
        list(map(str, command)), check=True, stdout=subprocess.PIPE, text=True, **options
    ).stdout.strip()


def check_compose() -> None:
    import yaml

    command = "docker-compose", "-f", ROOT / "docker/compose.yaml", "--profile", "train", "config"
    dashboard, train = yaml.safe_load(call(*command, env=os.environ | {"LOGDIR": "/data/logs"}))["services"].values()
    assert "127.0.0.1" in str(dashboard["ports"]) and len(dashboard["ports"]) == 1 and "ports" not in train
    assert set(dashboard["volumes"]) == {"/data/logs:/logs:ro", "/var/tmp"}
    assert "deploy" not in dashboard and "gpu" in str(train["deploy"])
    assert "network_mode" not in dashboard, "on the host's network, --fast-tensorboard would answer its users"
    print("The compose file is valid.")


def build(target: str) -> None:
    if "localhost/base" not in call(*BUILDAH, "images"):
        container = call(*BUILDAH, "from", "scratch")
        call("debootstrap", "--variant=minbase", "bookworm", folder := call(*BUILDAH, "mount", container))
        call("chroot", folder, "apt-get", "clean")
        call(*BUILDAH, "config", "--env", "PATH=/usr/sbin:/usr/bin:/sbin:/bin", container)
        call(*BUILDAH, "commit", "--rm", container, "base")
    # This machine's certificates, in case a package mirror has its own; mounted, so that the image doesn't keep them.
    shutil.copyfile("/etc/ssl/certs/ca-certificates.crt", certificates := WORK / "certificates.crt")
    (settings := WORK / "pip.conf").write_text("[global]\ncert = /run/certificates.crt\n")
    mounts = "-v", f"{certificates}:/run/certificates.crt:ro", "-v", f"{settings}:/etc/pip.conf:ro"
    arguments = "--format", "docker", "--build-arg", "BASE=localhost/base", "--target", target, "-t", target
    call(*BUILDAH, "bud", "--quiet", *mounts, *arguments, "-f", ROOT / "docker/Dockerfile", ROOT)


class Container:
    """Of an image, with its root file system read-only, as a user that it doesn't know."""

    def __init__(self, image: str) -> None:
        self.name = call(*BUILDAH, "from", image)
        self.folder = Path(call(*BUILDAH, "mount", self.name))
        self.config = json.loads(call(*BUILDAH, "inspect", "--type", "image", image))["Docker"]["config"]

    def command(self, arguments: list[str], *mounts: str) -> list[str]:
        # Every folder that anyone may write to is closed, as --read-only would do.
        closed = (f"{self.folder}{path}:{path}:ro" for path in ("/tmp", "/var/tmp") if f":{path}" not in str(mounts))
        volumes = (f"--volume={mount}" for mount in (*closed, *mounts))
        return [*BUILDAH, "run", "--user", USER, *volumes, self.name, "--", *arguments]

    def size_mib(self) -> int:
        return int(call("du", "-sm", self.folder).split()[0])

    def remove(self) -> None:
        call(*BUILDAH, "rm", self.name)


def check_dashboard(container: Container) -> None:
    with tarfile.open(ROOT / "tests/recorded/slow_map.tar.xz") as archive:
        archive.extractall(logs := WORK / "logs")
    config, mount = container.config, f"{logs}:/logs:ro"
    assert not config["User"].startswith(("0", "root")) and config["User"]
    health = container.command(config["Healthcheck"]["Test"][1:])
    assert subprocess.run(health, stderr=subprocess.DEVNULL).returncode, "port 6007 is in use"
    server = subprocess.Popen(
        container.command(config["Entrypoint"] + config["Cmd"], mount), stdout=subprocess.PIPE, text=True
    )
    try:
        token = re.search(r"token=(\S+)", server.stdout.readline())[1]
        http = httpx.Client(base_url="http://127.0.0.1:6007", trust_env=False, timeout=120)
        assert http.get("/").status_code == 401
        assert "js/main.js" in http.get("/", params={"token": token}).text
        assert http.get("/static/vendor/plotly/plotly-basic.min.js").status_code == 200
        wait_for(lambda: not http.get("/api/v1/runs").json()["loading"])
        assert http.get("/api/v1/findings").json()["findings"][0]["id"] == "input-bound"
        assert "TensorBoard" in http.get("/tensorboard/").text
        wait_for(lambda: "loss" in http.get("/tensorboard/data/plugin/scalars/tags").text)
        call(*health)
        everything = psutil.Process(server.pid).children
        next(p for p in everything(recursive=True) if "launcher.py" in " ".join(p.cmdline())).kill()
        time.sleep(2)
        wait_for(lambda: "loss" in http.get("/tensorboard/data/plugin/scalars/tags").text)
        processes = everything(recursive=True)
        assert [p for p in processes if p.status() == psutil.STATUS_ZOMBIE] == []
        first = next(p for p in processes if p.name() == "tini")
        inside = first.children(recursive=True)
        assert {p.uids().real for p in inside} == {int(USER.partition(":")[0])}
        with http.stream("GET", "/api/v1/live"):
            began = time.monotonic()
            first.send_signal(signal.SIGTERM)
            code = server.wait(3)
        seconds = time.monotonic() - began
        assert code == 0 and not any(p.is_running() for p in inside), code
        print(f"The dashboard: {container.size_mib()} MiB; a page and TensorBoard load; it stops in {seconds:.1f} s.")
    finally:
        for process in psutil.Process(server.pid).children(recursive=True) if server.poll() is None else ():
            process.kill()


def check_training(container: Container) -> None:
    for name in ("workspace", "trained", "scratch"):
        shutil.rmtree(WORK / name, ignore_errors=True)
        (WORK / name).mkdir()
        (WORK / name).chmod(0o777)
    (WORK / "workspace/train.py").write_text(
        "import ctypes, glob, keras, numpy, os, sys\n"
        "ctypes.CDLL(os.path.basename(glob.glob(sys.prefix + '/**/libcupti.so.*', recursive=True)[0]))\n"
        "model = keras.Sequential([keras.layers.Dense(4)])\n"
        "model.compile('sgd', 'mse')\n"
        "model.fit(numpy.ones((640, 4)), numpy.ones((640, 4)), verbose=0)\n"
    )
    mounts = f"{WORK}/workspace:/workspace", f"{WORK}/trained:/logs", f"{WORK}/scratch:/tmp"
    call(
        *container.command(container.config["Entrypoint"] + container.config["Cmd"], *mounts), stderr=subprocess.STDOUT
    )
    assert list((WORK / "trained").rglob("*.xplane.pb"))
    print(f"The GPU image: {container.size_mib()} MiB; CUPTI loads, and a run on the CPU is recorded.")


if __name__ == "__main__":
    WORK.mkdir(parents=True, exist_ok=True)
    check_compose()
    for image, check in [("slim", check_dashboard), ("gpu", check_training)][: 1 + ("--gpu" in sys.argv)]:
        build(image)
        running = Container(image)
        try:
            check(running)
        finally:
            running.remove()
