"""`tfinspect input`: the stages of a tf.data pipeline, and the one that the steps wait for."""

from tfinspect.cli import options


def input_pipeline(
    path: options.Path,
    run: options.Run = None,
    profile: options.UsualProfile = None,
    top: options.Top = 0,
    as_json: options.Json = False,
) -> None:
    """Print the tf.data pipeline, with each stage's line and time."""
    from tfinspect.cli.input_text import print_pipeline
    from tfinspect.cli.terminal import print_json, warn
    from tfinspect.queries.pipelines import answer
    from tfinspect.queries.workspace import open_workspace

    pipeline = answer.input_pipeline(open_workspace(path, warn=warn), run, profile)
    if as_json:
        print_json(pipeline)
    else:
        print_pipeline(pipeline, top)
