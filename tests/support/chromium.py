"""Finds a Chromium for the browser tests. Run as a module, it installs one if there is none."""

import os
import shutil
import subprocess
import sys

FLAGS = [
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
]
_NAMES = (
    "chromium",
    "chromium-browser",
    "google-chrome",
    "/Applications/Google Chrome.app/Contents/MacOS/Google Chrome",
)


def find_chromium(playwright):
    candidates = (os.environ.get("TFINSPECT_CHROMIUM"), *_NAMES, playwright.chromium.executable_path)
    return next(filter(None, map(shutil.which, filter(None, candidates))), None)


def _install():
    if shutil.which("apt-get") and os.geteuid() == 0:
        yield ["sh", "-c", "apt-get update -qq && DEBIAN_FRONTEND=noninteractive apt-get install -y -qq chromium"]
    yield [sys.executable, "-m", "playwright", "install", "chromium"]


def main():
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        for command in _install():
            if find_chromium(playwright):
                return
            subprocess.run(command, check=False)
        if not find_chromium(playwright):
            sys.exit("No Chromium could be found or installed. Install one, or set TFINSPECT_CHROMIUM to its path.")


if __name__ == "__main__":
    main()
