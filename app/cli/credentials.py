"""`deskhand key`, `token` and `secret`. They access the keyring directly, without a running app."""

import contextlib
import sys
from collections.abc import Callable, Coroutine
from typing import Any
lazy import asyncio

import click

from app.cli.output import Output, create_list_group, with_output
from app.protocol.errors import InvalidInputError
from app.system.paths import AppPaths
lazy from app.config.settings import Tier, load_settings
lazy from app.store.database import Database
lazy from app.store.secrets import SecretKind, SecretStore


def _run_with_secrets[T](operation: Callable[[SecretStore], Coroutine[Any, Any, T]]) -> T:
    paths = AppPaths.from_environment()
    paths.create_data_directory()
    with contextlib.closing(Database(paths.database)) as database:
        return asyncio.run(operation(SecretStore(database)))


def _read_hidden(prompt: str) -> str:
    """Read a secret from stdin. An argument would be visible to other processes and in shell history."""
    if sys.stdin.isatty():
        return str(click.prompt(prompt, hide_input=True, err=True))
    return sys.stdin.readline().rstrip("\r\n")


@click.command()
@click.argument("tier", type=click.Choice(["local", "frontier"]), default="frontier")
@with_output
def key(output: Output, tier: Tier) -> None:
    """Save the API key for a tier's endpoint in the system keyring."""
    paths = AppPaths.from_environment()
    model_settings = load_settings(paths.config).get_model_settings(tier)
    if model_settings.provider == "ollama":
        raise InvalidInputError(
            f"The {tier} tier uses Ollama, which needs no key. Set its provider in {paths.config} first."
        )
    value = _read_hidden(f"Key for {model_settings.url}")
    _run_with_secrets(lambda secrets: secrets.set_api_key(str(model_settings.url), value))
    output.print_result({"url": model_settings.url}, f"Saved the key for {model_settings.url}.")


@click.command()
@click.argument("name")
@with_output
def token(output: Output, name: str) -> None:
    """Save the token of a remote agent or an MCP server in the system keyring."""
    if not (value := _read_hidden(f"Token for {name}").strip()):
        raise InvalidInputError("The token is empty.")
    _run_with_secrets(lambda secrets: secrets.set_token(name, value))
    output.print_result({"name": name}, f"Saved the token for {name}.")


def _list_secrets(output: Output) -> None:
    """List the secrets' names and sites."""
    saved = _run_with_secrets(lambda secrets: secrets.list_site_secrets())
    notes = {SecretKind.TEXT: "", SecretKind.TOTP: "  one-time code", SecretKind.HTTP: "  HTTP user "}
    rows = "\n".join(
        f"{name}  {entry.site}{notes[entry.kind]}{entry.username}" for name, entry in saved.items()
    )
    result = {"secrets": {name: entry.site for name, entry in saved.items()}}
    output.print_result(result, rows or "No secrets yet. Save one with `deskhand secret add NAME SITE`.")


secret = create_list_group(
    "secret", "Passwords that a task may type on one site, without the model seeing them.", _list_secrets
)


@secret.command()
@click.argument("name")
@click.argument("site")
@click.option("--totp", is_flag=True, help="The value is a TOTP seed, and tasks type its current code.")
@click.option("--http-user", metavar="USER", help="The value is USER's password for HTTP authentication.")
@with_output
def add(output: Output, name: str, site: str, totp: bool, http_user: str | None) -> None:
    """Save a secret for SITE, such as https://example.com."""
    if totp and http_user is not None:
        raise click.UsageError("Give --totp or --http-user, but not both.")
    kind = SecretKind.TOTP if totp else SecretKind.TEXT if http_user is None else SecretKind.HTTP
    value = _read_hidden(f"Setup key or otpauth:// URI for {site}" if totp else f"Secret for {site}")
    _run_with_secrets(
        lambda secrets: secrets.add_site_secret(name, site, value, kind=kind, username=http_user or "")
    )
    _list_secrets(output)


@secret.command()
@click.argument("name")
@with_output
def remove(output: Output, name: str) -> None:
    """Delete a secret."""
    _run_with_secrets(lambda secrets: secrets.remove_site_secret(name))
    _list_secrets(output)
