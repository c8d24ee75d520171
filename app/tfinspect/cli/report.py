"""`tfinspect report`: one HTML file about the runs, to send to someone."""

from typing import Annotated

import typer

from tfinspect.cli import options


def report(
    path: options.Path,
    output: Annotated[str, typer.Option("--output", "-o", help="The file to write.")] = "report.html",
    run: options.Runs = None,
    profile: options.UsualProfile = None,
    cluster: options.Cluster = None,
    as_json: options.Json = False,
) -> None:
    """Write one HTML file that opens offline.

    It has findings, layer times, memory, numerics and checkpoints.
    """
    import os

    from tfinspect.cli.terminal import print_json, say, warn, write_output
    from tfinspect.display.units import size
    from tfinspect.queries import outputs
    from tfinspect.queries.findings.check import open_and_judge
    from tfinspect.queries.findings.tally import tally
    from tfinspect.queries.report.contents import report_of
    from tfinspect.queries.workspace import workers_at
    from tfinspect.web.report import render_report

    outputs.check_output(output, outputs.REPORT, path)
    with workers_at(cluster) as workers:
        workspace, verdicts = open_and_judge(path, run, profile, warn, workers)
        gathered = report_of(workspace, verdicts)
    page = render_report(gathered, os.path.basename(os.path.abspath(path)))
    size_bytes = write_output(output, [page])
    if as_json:
        print_json({"output": output, "size_bytes": size_bytes} | vars(gathered.check))
    else:
        say(f"Wrote {output} ({size(size_bytes)}). {tally(gathered.check)}")
