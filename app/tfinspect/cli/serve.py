"""`tfinspect serve`: watches log directories and serves the dashboard."""

import os
from dataclasses import replace
from typing import TYPE_CHECKING, Annotated

import typer

from tfinspect.cli import server_options as options
from tfinspect.cli.options import Cluster

if TYPE_CHECKING:
    from tfinspect.logdir.roots import Root
    from tfinspect.web.listening import Listener
    from tfinspect.web.settings import Settings


def serve(
    logdir: Annotated[
        list[str] | None,
        typer.Option("--logdir", metavar="[NAME=]PATH", help="A folder to watch, or one file. Repeatable."),
    ] = None,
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
    cache: Annotated[str, typer.Option("--cache", metavar="SIZE", help="Memory for what has been loaded.")] = "2GiB",
    cluster: Cluster = None,
    logdir_spec: Annotated[
        str, typer.Option("--logdir_spec", "--logdir-spec", metavar="NAME:PATH,…", help="As in TensorBoard.")
    ] = "",
) -> None:
    """Watch log directories and serve the dashboard."""
    from tfinspect.display.units import parse_size
    from tfinspect.logdir.roots import parse_roots

    if not logdir and not logdir_spec.strip(","):
        raise typer.BadParameter("say which folder to watch.", param_hint="--logdir")
    try:
        cache_bytes = parse_size(cache)
    except ValueError as error:
        raise typer.BadParameter(str(error), param_hint="--cache") from error
    roots = parse_roots(logdir or (), logdir_spec)
    settings, listener = open_port(roots, host, port, bind_all, path_prefix, token, no_token, allow_user, allow_host)

    cluster_workers = None
    if cluster is not None:
        from tfinspect.queries.workspace import connect_to_cluster

        cluster_workers = connect_to_cluster(cluster)

    # This import is slow, so it comes after the port is open and the options are known to be good.
    from tfinspect.web.server import run_server

    settings = replace(
        settings,
        tensorboard=not no_tensorboard,
        fast_tensorboard=fast_tensorboard,
        poll_seconds=poll,
        cache_bytes=cache_bytes,
        cluster=cluster_workers,
    )
    run_server(settings, listener)


def open_port(
    roots: "list[Root]",
    host: str | None,
    port: int | None,
    bind_all: bool,
    path_prefix: str,
    token: str | None,
    no_token: bool,
    allow_user: list[str] | None,
    allow_host: list[str] | None,
) -> "tuple[Settings, Listener]":
    """Checks the options about where to serve and whom, and opens the port. The other settings have their defaults."""
    from tfinspect.web.listening import listen
    from tfinspect.web.settings import Settings, choose_access, clean_prefix

    prefix = clean_prefix(path_prefix)
    listener = listen(host, port, bind_all)
    access = choose_access(token, no_token, allow_user or (), listener)
    if token and token != os.environ.get("TFINSPECT_TOKEN"):
        typer.echo("warning: other users can see --token in the process list. Set TFINSPECT_TOKEN instead.", err=True)
    allowed = frozenset(name.lower() for name in (*(allow_host or ()), listener.shown_host))
    return Settings(roots=tuple(roots), prefix=prefix, access=access, allowed_hosts=allowed), listener
