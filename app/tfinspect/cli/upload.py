"""`tfinspect upload`: completes the upload of a run that was recorded for a bucket."""

from typing import Annotated

import typer


def upload(
    folder: Annotated[str, typer.Argument(metavar="FOLDER", help="The folder that the run was kept in.")],
) -> None:
    """Upload the rest of a run whose upload has failed."""
    import os

    from tfinspect.capture.launch.script import say
    from tfinspect.capture.upload.uploader import upload_rest

    url = upload_rest(os.path.abspath(os.path.expanduser(folder)), say)
    say(f"the run is uploaded to {url}")
