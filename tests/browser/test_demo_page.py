"""What the dashboard shows while `tfinspect demo` is still training."""

from playwright.sync_api import expect

from tests.support.demo import leave_only, wait_for_training

#: It stands in for Keras: it waits for the test, and then leaves a run and ends the script.
WAITING = """
import os, shutil, sys, time
while not os.path.exists({go!r}):
    time.sleep(0.02)
shutil.copytree({run!r}, os.path.dirname(sys.argv[0]), dirs_exist_ok=True)
sys.exit()
"""


def test_the_empty_page_says_what_is_being_trained_and_then_fills_in(page, serve, recorded, tmp_path):
    (tmp_path / "keras.py").write_text(WAITING.format(go=str(tmp_path / "go"), run=str(recorded / "retracing")))
    logdir = leave_only(tmp_path / "logs", "wont_learn")
    server = serve("--logdir", logdir, "--no-tensorboard", command="demo", env={"PYTHONPATH": str(tmp_path)})
    page.goto(server.url)
    expect(page.get_by_role("heading", name="Training wont_learn (1 of 6)…")).to_be_visible()
    expect(page.locator("#status")).to_have_text("Training wont_learn (1 of 6)…")
    (tmp_path / "go").touch()
    expect(page.locator(".findings [data-id=retracing]")).to_be_visible()
    assert "warning: " in wait_for_training(server)
    expect(page.locator("#status")).to_have_text("Live")
