"""The query parameters that choose a profile, shared by the views that show one."""

from dataclasses import dataclass
from typing import Annotated

from fastapi import Depends, Query

from tfinspect.model.profile import Profile
from tfinspect.model.source import Source
from tfinspect.web.context import Shared


@dataclass(frozen=True)
class Loaded:
    run: str
    source: Source
    profile: Profile

    def names(self) -> dict[str, str]:
        return {"run": self.run, "profile": self.source.name}


def _load(context: Shared, run: str | None = None, profile: str | None = None) -> Loaded:
    chosen, source = context.source("profile", run, profile)
    return Loaded(chosen.name, source, context.store.profile(source))


Chosen = Annotated[Loaded, Depends(_load)]
Time = Annotated[int, Query(ge=-(1 << 60), le=1 << 60)]
