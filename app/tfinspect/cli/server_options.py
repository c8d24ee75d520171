"""The options of `serve`, which `demo` takes too."""

from typing import Annotated

import typer

from tfinspect.cli import options

_HIGHEST_PORT = 65535


def _port(text: str) -> int | None:
    """Parses `--port`. Like TensorBoard's, it also takes the word `default`."""
    if text == "default":
        return None
    if not text.isdecimal() or int(text) > _HIGHEST_PORT:
        raise typer.BadParameter(f"give a number from 0 to {_HIGHEST_PORT}.")
    return int(text)


Host = Annotated[str | None, typer.Option("--host", help="The address to listen on. Default: 127.0.0.1.")]
Port = Annotated[
    int | None,
    typer.Option("--port", parser=_port, metavar="PORT", help="Default: 6007, or the next free one. 0 takes any."),
]
BindAll = Annotated[bool, typer.Option("--bind_all", "--bind-all", help="Listen on every address. Needs a token.")]
PathPrefix = Annotated[str, typer.Option("--path_prefix", "--path-prefix", help="Serve everything under this path.")]
Token = Annotated[
    str | None,
    typer.Option(
        "--token",
        envvar="TFINSPECT_TOKEN",
        help="Require this token. One is made where the system can't tell you from other users.",
    ),
]
NoToken = Annotated[bool, typer.Option("--no-token", help="Let every user who can reach the port read the logs.")]
AllowUser = Annotated[
    list[str] | None,
    typer.Option("--allow-user", metavar="USER", help="Without a token, also answer this user. Repeatable."),
]
AllowHost = Annotated[
    list[str] | None, typer.Option("--allow-host", help="Without a token, also answer to this host name. Repeatable.")
]
NoTensorBoard = Annotated[bool, typer.Option("--no-tensorboard", help="Never start TensorBoard.")]
FastTensorBoard = Annotated[
    bool,
    typer.Option("--fast-tensorboard", help="Use TensorBoard's fast loader, which answers every user of this machine."),
]
Poll = Annotated[
    float,
    options.number(
        "--poll",
        "--reload_interval",
        least=0.1,
        help="Least seconds between looks at a mount that announces no changes.",
    ),
]
