"""The base class and field types of settings sections."""

from pathlib import Path
from typing import Annotated
from urllib.parse import urlsplit

from pydantic import AfterValidator, BaseModel, ConfigDict, Field


def validate_url(url: str) -> str:
    parts = urlsplit(url)
    if parts.scheme not in ("http", "https", "ws", "wss") or not parts.hostname or parts.port == 0:
        raise ValueError("must be a full address, such as http://127.0.0.1:8080")
    return url


def _expand_user(path: Path) -> Path:
    if "\0" in str(path):
        raise ValueError("a path cannot hold a null character")
    try:
        return path.expanduser()
    except RuntimeError as error:
        raise ValueError("starts with ~ and the name of no user; write ~/ for your own folder") from error


def _validate_absolute(path: Path) -> Path:
    # A tray app's working directory depends on how it was launched, so relative paths are ambiguous.
    if not path.is_absolute():
        raise ValueError("must be a full path, or start with ~")
    return path


Url = Annotated[str, AfterValidator(validate_url)]
UserPath = Annotated[Path, Field(strict=False), AfterValidator(_expand_user)]
DirectoryPath = Annotated[UserPath, AfterValidator(_validate_absolute)]
PositiveInt = Annotated[int, Field(gt=0)]
Seconds = Annotated[float, Field(gt=0, allow_inf_nan=False)]
Port = Annotated[int, Field(ge=0, le=65535)]


class Section(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, strict=True)
