"""The [openclaw] and [openfang] sections."""

from typing import Annotated, Literal, Self
from urllib.parse import urlsplit

from pydantic import AfterValidator, BeforeValidator, StringConstraints, model_validator

from app.config.sections.base import PositiveInt, Section, Url


def _normalize_service_url(url: str) -> str:
    parts = urlsplit(url.strip())
    if parts.query or parts.fragment or "@" in parts.netloc:
        raise ValueError("must be the bare address, with no ?, # or @. Save a token with `deskhand token`")
    # OpenClaw prints its gateway URL as ws://, and serves HTTP on the same port.
    return parts._replace(scheme=parts.scheme.replace("ws", "http")).geturl().rstrip("/")


ServiceUrl = Annotated[Url, AfterValidator(_normalize_service_url)]
ProgramName = Annotated[Literal["qwenpaw", "openclaw"], BeforeValidator(lambda name: str(name).lower())]


class OpenClawSettings(Section):
    program: ProgramName | None = None
    url: ServiceUrl | None = None  # None: the program's default port on localhost
    agent: Annotated[str, StringConstraints(pattern=r"^[A-Za-z0-9_.-]+$")] | None = None
    tasks: PositiveInt = 2

    @model_validator(mode="after")
    def _require_program(self) -> Self:
        if not self.program and (self.url or self.agent):
            raise ValueError('needs program = "qwenpaw" or program = "openclaw"')
        return self


class OpenFangSettings(Section):
    url: ServiceUrl | None = None
    agent: Annotated[str, StringConstraints(strip_whitespace=True, min_length=1)] | None = None
