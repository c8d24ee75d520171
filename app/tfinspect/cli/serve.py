from typing import Annotated

import typer

from tfinspect.cli import server_options as options


def serve(
    logdir: Annotated[
        list[str], typer.Option("--logdir", metavar="[NAME=]PATH", help="A folder to watch, or one file. Repeatable.")
    ],
    host: options.Host = None,
    port: options.Port = None,
    bind_all: options.BindAll = False,
    path_prefix: options.PathPrefix = "",
    token: options.Token = None,
    no_token: options.NoToken = False,
    allow_host: options.AllowHost = None,
    no_tensorboard: options.NoTensorBoard = False,
    poll: options.Poll = 5.0,
) -> None:
    """Watch log directories and serve the dashboard."""
    from tfinspect.logdir.roots import parse_roots
    from tfinspect.web.listening import listen
    from tfinspect.web.settings import Settings, choose_token, clean_prefix

    roots, prefix = tuple(parse_roots(logdir)), clean_prefix(path_prefix)
    listener = listen(host, port, bind_all)
    token = choose_token(token, no_token, listener.is_loopback)
    allowed = frozenset(name.lower() for name in (*(allow_host or ()), listener.shown_host))

    from tfinspect.web.server import run_server

    run_server(Settings(roots, prefix, token, allowed, not no_tensorboard, poll), listener)
