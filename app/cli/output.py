"""Command output: text or JSON results, progress messages and exported files."""

import contextlib
import functools
import io
import json
import os
import re
import sys
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import click

from app.protocol.errors import DeskhandError, InvalidInputError

_CONTROL_CHARACTERS = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")


class Output:
    def __init__(self, as_json: bool) -> None:
        self.as_json = as_json

    def print_result(self, data: object, text: str) -> None:
        click.echo(json.dumps(data) if self.as_json else strip_control_characters(text))

    def print_progress(self, text: str) -> None:
        click.echo(strip_control_characters(text), err=True)


def strip_control_characters(text: str) -> str:
    """Remove control characters, so that text from a page or a model cannot send terminal escapes."""
    return _CONTROL_CHARACTERS.sub("", text)


@contextlib.contextmanager
def create_private_file(path: Path) -> Iterator[io.TextIOWrapper]:
    """Create `path` with mode 0600, since it holds task data. A partial file is deleted on failure."""
    try:
        descriptor = os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL | getattr(os, "O_BINARY", 0), 0o600)
    except FileExistsError as error:
        raise InvalidInputError(f"{path} is there already. Choose another name.") from error
    except OSError as error:
        raise InvalidInputError(f"Cannot write {path}: {error.strerror}.") from error
    try:
        with os.fdopen(descriptor, "w", encoding="utf-8", newline="\n") as file:
            yield file
    except BaseException as error:
        path.unlink()
        if isinstance(error, OSError):
            raise InvalidInputError(f"Cannot write {path}: {error.strerror}.") from error
        raise


def with_output(command: Callable[..., bool | None]) -> Callable[..., None]:
    """Add the `--json` option to `command`, and pass it an Output.

    The process exits with status 1 if `command` raises DeskhandError or returns False.
    """

    @click.option("--json", "as_json", is_flag=True, help="Print the result as JSON.")
    @functools.wraps(command)
    def run_command(as_json: bool, **options: Any) -> None:
        context_meta = click.get_current_context().meta  # shared with the parent groups
        as_json = context_meta["as_json"] = as_json or context_meta.get("as_json", False)
        try:
            has_failed = command(Output(as_json), **options) is False
        except DeskhandError as error:
            click.echo(
                json.dumps({"error": str(error)}) if as_json else strip_control_characters(str(error)),
                err=not as_json,
            )
            has_failed = True
        if has_failed:
            sys.exit(1)

    return run_command


def create_list_group(name: str, description: str, print_list: Callable[[Output], None]) -> click.Group:
    """Return a group with a `list` subcommand, which also runs when no subcommand is given."""

    @click.group(name, help=f"{description} With no command, list them.", invoke_without_command=True)
    @with_output
    def group(output: Output) -> None:
        if not click.get_current_context().invoked_subcommand:
            print_list(output)

    group.command("list")(with_output(print_list))
    return group
