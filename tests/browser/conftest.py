from urllib.parse import urlsplit

import pytest
from playwright.sync_api import expect, sync_playwright

from tests.support.chromium import FLAGS, find_chromium

expect.set_options(timeout=30_000)


@pytest.fixture(scope="package")
def browser():
    with sync_playwright() as playwright:
        path = find_chromium(playwright)
        if not path:
            pytest.fail("No Chromium was found. `make test` installs one; or set TFINSPECT_CHROMIUM to its path.")
        launched = playwright.chromium.launch(executable_path=path, args=FLAGS)
        yield launched
        launched.close()


@pytest.fixture
def tolerated():
    """Parts of the console errors that a test provokes on purpose."""
    return []


@pytest.fixture
def page(browser, tolerated, serve):
    """A page that fails its test on a console error or a request to another host. It closes before the servers do."""
    context = browser.new_context(viewport={"width": 1280, "height": 720})
    faults = []

    def check_request(request):
        url = urlsplit(request.url)
        if url.scheme not in ("data", "blob") and url.hostname != "127.0.0.1":
            faults.append(f"request to {request.url}")

    context.on("request", check_request)
    context.on(
        "console",
        lambda message: message.type == "error" and faults.append(f"{message.text} {message.location['url']}"),
    )
    context.on("weberror", lambda error: faults.append(str(error.error)))
    yield context.new_page()
    context.close()
    assert [fault for fault in faults if not any(part in fault for part in tolerated)] == []
