"""Hands the context to a route."""

from typing import Annotated

from fastapi import Depends, Request

from tfinspect.web.context import Context


async def _context(request: Request) -> Context:
    return request.app.state.context


Shared = Annotated[Context, Depends(_context)]
