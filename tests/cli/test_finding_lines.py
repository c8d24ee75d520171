"""A finding's file, line and source: in the JSON, in the terminal and in the report."""

import pytest

from tests.support import journals
from tests.support.findings import NASTY, findings_in
from tfinspect.model.finding import Evidence, Finding
from tfinspect.model.frames import Frame
from tfinspect.model.journal import SourceLines
from tfinspect.queries.findings import check, verdicts
from tfinspect.queries.findings.rules import Rule
from tfinspect.queries.findings.text import findings_lines
from tfinspect.queries.report.contents import report
from tfinspect.queries.workspace import open_workspace
from tfinspect.web.report import render_report


@pytest.fixture
def blame(monkeypatch, tmp_path):
    """Makes the only rule one that blames this frame, and returns the workspace of a run with a journal."""

    def at(frame, *entries):
        evidence = Evidence("Run", "run", {})
        finding = Finding(
            "slow", "warning", "Slow", "It is.", "Hurry.", evidence, where=frame, measurements={"a_us": 2}
        )
        monkeypatch.setattr(verdicts, "RULES", [Rule(ids=("slow",), find=lambda subject: finding)])
        journals.write_journal(tmp_path, [*journals.training(epochs=1), *entries])
        return open_workspace(str(tmp_path))

    return at


def test_the_line_is_shown_with_what_was_recorded_around_it(blame):
    answer = check.check(blame(journals.CALLBACK))
    (finding,) = answer.findings
    assert (finding.file, finding.line, finding.measurements) == (journals.SCRIPT, 8, {"a_us": 2})
    assert findings_lines(answer, 80)[:7] == [
        "warning: Slow [slow]",
        "  It is.",
        "  At: /home/ada/train.py:8",
        "         6 | class Plot(keras.callbacks.Callback):",
        "         7 |     def on_train_batch_end(self, batch, logs):",
        "    >    8 |         draw(self.model.get_weights())",
        "  Try: Hurry.",
    ]


def test_a_file_that_a_log_names_is_never_read(blame):
    (finding,) = check.check(blame(Frame(__file__, 3, "f"))).findings
    assert (finding.file, finding.line, finding.source) == (__file__, 3, [])


@pytest.mark.parametrize("frame", [None, journals.KERAS_FIT])
def test_only_the_users_code_is_named(blame, frame):
    answer = check.check(blame(frame))
    assert (answer.findings[0].file, answer.findings[0].line, answer.findings[0].source) == (None, None, [])
    assert not any("At:" in line for line in findings_lines(answer, 80))


def test_odd_source_stays_text(blame):
    workspace = blame(Frame(f"/{NASTY}", 1, "f"), SourceLines(f"/{NASTY}", {1: f"{NASTY}\nmore", 2: "next"}))
    lines = findings_lines(check.check(workspace), 80)
    assert all(line.isprintable() for line in lines) and "         2 | next" in lines
    html = render_report(report(workspace), "title").decode()
    assert '<div aria-current="true"><i>1</i>&lt;img src=x' in html and "<img" not in html and "\x1b" not in html


def test_a_nan_has_its_origins_line_without_secrets(tf, tmp_path):
    import tfinspect

    weight = tf.Variable(1.0)

    @tf.function
    def step(x, password="sesame"):
        return tf.math.log(x * weight)  # Say sesame.

    guarded = tfinspect.NanGuard(str(tmp_path)).wrap(step)
    guarded(tf.constant(1.0))
    with pytest.raises(FloatingPointError):
        guarded(tf.constant(-1.0))
    finding = findings_in(tmp_path)["non-finite-loss"]
    assert finding["file"] == __file__
    assert dict(finding["source"])[finding["line"]] == "        return tf.math.log(x * weight)  # …"
    assert not any(b"sesame" in path.read_bytes() for path in tmp_path.glob("*.numerics"))
