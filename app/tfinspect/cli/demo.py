"""`tfinspect demo`: trains a few small models, each with a fault to find, and serves their runs."""

from typing import Annotated

import typer

from tfinspect.cli import server_options as options
from tfinspect.cli.serve import serve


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
    """Train small real models on generated data, then serve them. Needs TensorFlow."""
    from tfinspect.capture.demo import train_missing_stories
    from tfinspect.capture.options import chosen_place

    logdir = chosen_place(logdir)
    train_missing_stories(logdir)
    serve(
        logdir=[logdir],
        host=host,
        port=port,
        bind_all=bind_all,
        path_prefix=path_prefix,
        token=token,
        no_token=no_token,
        allow_user=allow_user,
        allow_host=allow_host,
        no_tensorboard=no_tensorboard,
        fast_tensorboard=fast_tensorboard,
        poll=poll,
    )
