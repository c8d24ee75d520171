"""`tfinspect demo`: serves the dashboard, and meanwhile trains a few small models with faults to find."""

from dataclasses import replace
from typing import Annotated

import typer

from tfinspect.cli import server_options as options
from tfinspect.cli.serve import open_port


def demo(
    logdir: Annotated[
        str, typer.Option("--logdir", help="The folder or URL that the runs are written to.")
    ] = "./tmp/demo",
    host: options.Host = None,
    port: options.Port = None,
    bind_all: options.BindAll = False,
    path_prefix: options.PathPrefix = "",
    token: options.Token = None,
    no_token: options.NoToken = False,
    allow_user: options.AllowUser = None,
    allow_host: options.AllowHost = None,
    no_tensorboard: options.NoTensorBoard = False,
    fast_tensorboard: options.FastTensorBoard = False,
    poll: options.Poll = 5.0,
) -> None:
    """Serve the dashboard, and train small real models with faults for it to find. Needs TensorFlow."""
    from tfinspect.capture.demo.link import check_can_train, missing_stories, training
    from tfinspect.capture.options import chosen_place
    from tfinspect.logdir.roots import parse_roots
    from tfinspect.web.server import run_server

    logdir = chosen_place(logdir)
    needs_training = bool(missing_stories(logdir))
    if needs_training:
        check_can_train(logdir)
    roots = parse_roots([logdir])
    settings, listener = open_port(roots, host, port, bind_all, path_prefix, token, no_token, allow_user, allow_host)
    settings = replace(settings, tensorboard=not no_tensorboard, fast_tensorboard=fast_tensorboard, poll_seconds=poll)
    if not needs_training:
        run_server(settings, listener)
        return

    def say_that_it_goes_on() -> None:
        address = f"{listener.origin}{settings.prefix}/"
        typer.echo(f"Training is over. The dashboard stays at {address} until you press Ctrl-C.", err=True)

    with training(logdir, on_end=say_that_it_goes_on) as activity:
        run_server(replace(settings, activity=activity), listener)
