"""API keys, tokens and site secrets. Values are stored only in the system keyring and in memory."""

import asyncio
import contextlib
import copy
import re
import threading
import time
from collections.abc import Awaitable, Callable, Collection
from concurrent.futures import Future
from dataclasses import dataclass
from enum import StrEnum, auto
from typing import Any

lazy import keyring.errors
lazy from keyring.backends import fail, null

from app.protocol.errors import DeskhandError, InvalidInputError, NotFoundError
from app.store.database import Database
from app.store.redaction import SECRET_PLACEHOLDER as SECRET_PLACEHOLDER
from app.store.redaction import RedactionRule, redact_values
from app.store.redaction import get_url_origin as get_url_origin
from app.store.totp import OneTimeCode, is_otp_uri, parse_seed, select_code

KEYRING_SERVICE = "Deskhand"
MIN_SECRET_LENGTH = 4  # redacting a shorter value would corrupt ordinary text
MAX_TYPED_RULES = 50  # each one is searched for in all text that is stored
MAX_CODE_RULES = 10  # older one-time codes have expired


class SecretKind(StrEnum):
    TEXT = auto()  # typed as it is
    TOTP = auto()  # a seed, typed as its current one-time code
    HTTP = auto()  # a password that answers HTTP authentication, and is never typed


@dataclass(frozen=True)
class SiteSecret:
    site: str
    kind: SecretKind
    username: str  # only for HTTP


class NoKeyringError(DeskhandError):
    pass


def format_secret_placeholder(name: str) -> str:
    return "{{secret:" + name + "}}"


def _validate_key(value: str) -> str:
    if not re.fullmatch(r"[!-~]+", value := value.strip()):
        raise InvalidInputError("A key is one word of letters, digits and signs. Copy it again.")
    return value


async def use_keyring[T](operation: Callable[[Any], T]) -> T:
    def call_keyring() -> T:
        try:
            # The null backend, set by `keyring --disable`, silently discards values.
            if isinstance(keyring.get_keyring(), (fail.Keyring, null.Keyring)):
                raise keyring.errors.NoKeyringError
            return operation(keyring)
        except keyring.errors.NoKeyringError as error:
            raise NoKeyringError(
                "There is no system keyring to hold keys and secrets. On Linux, install and start "
                "GNOME Keyring or KWallet."
            ) from error
        except keyring.errors.KeyringError as error:
            raise DeskhandError(f"The system keyring refused: {error}. Unlock it and try again.") from error

    def resolve_future() -> None:
        if future.set_running_or_notify_cancel():
            try:
                future.set_result(call_keyring())
            except Exception as error:
                future.set_exception(error)

    # Use a daemon thread: Python joins the default executor, so an unanswered prompt would block Quit.
    future: Future[T] = Future()
    threading.Thread(target=resolve_future, name="keyring", daemon=True).start()
    return await asyncio.wrap_future(future)


async def has_keyring() -> bool:
    """Return True if a keyring backend exists. It is not unlocked, so no password prompt appears."""
    try:
        return await use_keyring(lambda _: True)
    except NoKeyringError:
        return False


class SecretStore:
    """With `memory_fallback`, a value is held in memory until exit if there is no keyring."""

    def __init__(self, database: Database) -> None:
        self._database = database
        self._loaded_row_ids: set[int] = set()
        self._memory_values: dict[str, str] = {}
        self._memory_secrets: dict[str, SiteSecret] = {}
        self.last_typed_codes: dict[str, OneTimeCode] = {}  # by secret name
        # These tuples are replaced atomically, because other threads read them.
        self._saved_rules: tuple[RedactionRule, ...] = ()
        self._code_rules: tuple[RedactionRule, ...] = ()
        self.typed_rules: tuple[RedactionRule, ...] = ()  # for values that were typed but never saved
        # Other databases that may hold a typed value. Each gets a text filter, and a task id or None for all.
        self.store_redactors: list[Callable[[Callable[[str], str], str | None], Awaitable[None]]] = []

    async def get_api_key(self, url: str) -> str | None:
        """Return the API key saved for the origin of `url`. A key is never used for another origin."""
        with contextlib.suppress(NoKeyringError):  # local servers need no key
            return await self._read_entry(f"key:{get_url_origin(url)}", "[key]")
        return None

    async def set_api_key(self, url: str, value: str, *, memory_fallback: bool = False) -> None:
        if not get_url_origin(url):
            raise InvalidInputError(f'"{url}" is not a full address, such as https://api.example.com.')
        await self._write_entry(f"key:{get_url_origin(url)}", _validate_key(value), "[key]", memory_fallback)

    async def remove_api_key(self, url: str) -> None:
        await self._delete_entry(f"key:{get_url_origin(url)}", "[key]")

    def with_trial_key(self, url: str, key: str) -> SecretStore:
        """Return a copy of this store that uses `key` for `url`, without saving `key`."""
        self._add_saved_rule(key := _validate_key(key), "[key]", None)
        trial_store = copy.copy(self)
        trial_store._memory_values = {**self._memory_values, f"key:{get_url_origin(url)}": key}
        return trial_store

    async def get_token(self, name: str) -> str | None:
        """Return the token of an external program: a remote agent, an MCP server or a plugin."""
        with contextlib.suppress(NoKeyringError):
            return await self._read_entry(f"token:{name}", "[token]")
        return None

    async def set_token(self, name: str, value: str, *, memory_fallback: bool = False) -> None:
        if not value:
            raise InvalidInputError("The token is empty.")
        await self._write_entry(f"token:{name}", value, "[token]", memory_fallback)

    async def remove_token(self, name: str) -> None:
        await self._delete_entry(f"token:{name}", "[token]")

    async def list_site_secrets(self) -> dict[str, SiteSecret]:
        """Return the site secrets by name, without reading the keyring."""
        rows = await self._database.execute_query("SELECT * FROM site_secrets ORDER BY name")
        saved = {
            row["name"]: SiteSecret(row["site"], SecretKind(row["kind"]), row["username"]) for row in rows
        }
        return saved | self._memory_secrets

    async def get_secret_sites(self) -> dict[str, str]:
        """Map each site secret's name to the only origin where it may be used."""
        return {name: secret.site for name, secret in (await self.list_site_secrets()).items()}

    async def get_site_secret(self, name: str) -> str | None:
        """Return the stored value. For a TOTP secret, it is the URI that `create_code` takes."""
        secret, placeholder = (await self.list_site_secrets()).get(name), format_secret_placeholder(name)
        value = await self._read_entry(f"site:{name}", placeholder, secret.site if secret else None)
        if value and secret and secret.kind is SecretKind.TOTP:
            self._add_saved_rule(parse_seed(value).secret, placeholder, secret.site)
        return value

    async def get_http_login(self, name: str) -> tuple[str, str]:
        """Return the user name and the password of an HTTP secret."""
        secret = (await self.list_site_secrets()).get(name)
        if not secret or not (password := await self.get_site_secret(name)):
            raise NotFoundError(f'The keyring no longer has the secret "{name}".')
        return secret.username, password

    def create_code(self, name: str, uri: str, site: str) -> OneTimeCode:
        """Return the next usable code of the TOTP secret `name`. From now on it is redacted on `site`."""
        code = select_code(parse_seed(uri), time.time(), self.last_typed_codes.get(name))
        rule = RedactionRule(code.value, format_secret_placeholder(name), frozenset([site]))
        self._code_rules = (rule, *self._code_rules)[:MAX_CODE_RULES]
        return code

    async def add_site_secret(
        self,
        name: str,
        site: str,
        value: str,
        *,
        kind: SecretKind = SecretKind.TEXT,
        username: str = "",
        memory_fallback: bool = False,
    ) -> None:
        """An otpauth:// URI is a TOTP seed even with the default `kind`, so that it is never typed."""
        if not SECRET_PLACEHOLDER.fullmatch(placeholder := format_secret_placeholder(name)):
            raise InvalidInputError("A secret's name may have letters, digits, dots, dashes and underscores.")
        if not (origin := get_url_origin(site if "://" in site else f"https://{site}")):
            raise InvalidInputError(f'"{site}" is not a web site. Give one such as https://example.com.')
        if kind is SecretKind.HTTP:
            await self._validate_http_login(name, origin, username)
        elif kind is SecretKind.TOTP or is_otp_uri(value):
            kind, value = SecretKind.TOTP, parse_seed(value).provisioning_uri(KEYRING_SERVICE)
            self._add_saved_rule(parse_seed(value).secret, placeholder, origin)
        if len(value) < MIN_SECRET_LENGTH:
            raise InvalidInputError(f"A secret needs at least {MIN_SECRET_LENGTH} characters.")
        secret = SiteSecret(origin, kind, username if kind is SecretKind.HTTP else "")
        await self._write_entry(f"site:{name}", value, placeholder, memory_fallback, origin)
        if f"site:{name}" in self._memory_values:
            self._memory_secrets[name] = secret
        else:
            # A new rowid lets a running app detect that the command line has replaced the value.
            sql = (
                "REPLACE INTO site_secrets (rowid, name, site, kind, username) VALUES (random(), ?, ?, ?, ?)"
            )
            await self._database.execute_query(sql, name, origin, kind, secret.username)

    async def _validate_http_login(self, name: str, origin: str, username: str) -> None:
        if not username or ":" in username or not username.isprintable():
            raise InvalidInputError("HTTP authentication needs a user name, which cannot contain a colon.")
        for other_name, secret in (await self.list_site_secrets()).items():
            if other_name != name and (secret.site, secret.kind) == (origin, SecretKind.HTTP):
                raise InvalidInputError(
                    f'The secret "{other_name}" already answers HTTP authentication on {origin}. '
                    "Replace or remove it."
                )

    async def remove_site_secret(self, name: str) -> None:
        if not (site := (await self.get_secret_sites()).get(name)):
            raise NotFoundError(f'There is no secret "{name}".')
        await self._delete_entry(f"site:{name}", format_secret_placeholder(name), site)
        self._memory_secrets.pop(name, None)
        await self._database.execute_query("DELETE FROM site_secrets WHERE name = ?", name)

    async def load_site_secrets(self) -> None:
        """Read the site secrets for `redact_text`. Errors, such as a locked keyring, are ignored."""
        with contextlib.suppress(DeskhandError):
            for row_id, name in await self._database.execute_query("SELECT rowid, name FROM site_secrets"):
                if row_id not in self._loaded_row_ids:
                    await self.get_site_secret(name)
                    self._loaded_row_ids.add(row_id)

    def redact_saved(self, text: str, sites: Collection[str] | None = None) -> str:
        """Replace saved secrets with placeholders, for a model. See `redact_values` for `sites`."""
        return redact_values(text, (*self._saved_rules, *self._code_rules), sites)

    def redact_text(self, text: str) -> str:
        """Redact saved secrets and the values that tasks have typed, in text that is stored or exported."""
        return redact_values(text, (*self._saved_rules, *self._code_rules, *self.typed_rules))

    def add_typed_rule(self, rule: RedactionRule) -> None:
        other_rules = (existing for existing in self.typed_rules if existing != rule)
        self.typed_rules = (rule, *other_rules)[:MAX_TYPED_RULES]

    async def _read_entry(self, entry_name: str, replacement: str, site: str | None = None) -> str | None:
        if memory_value := self._memory_values.get(entry_name):
            return memory_value
        # Never cached: the command line may have changed it since.
        value: str | None = await use_keyring(
            lambda keyring: keyring.get_password(KEYRING_SERVICE, entry_name)
        )
        self._add_saved_rule(value or "", replacement, site)
        return value

    async def _write_entry(
        self, entry_name: str, value: str, replacement: str, memory_fallback: bool, site: str | None = None
    ) -> None:
        try:
            await use_keyring(lambda keyring: keyring.set_password(KEYRING_SERVICE, entry_name, value))
        except NoKeyringError:
            if not memory_fallback:
                raise
            self._memory_values[entry_name] = value
        self._add_saved_rule(value, replacement, site)

    async def _delete_entry(self, entry_name: str, replacement: str, site: str | None = None) -> None:
        self._memory_values.pop(entry_name, None)
        with contextlib.suppress(NoKeyringError):
            if await self._read_entry(entry_name, replacement, site) is not None:
                await use_keyring(lambda keyring: keyring.delete_password(KEYRING_SERVICE, entry_name))

    def _add_saved_rule(self, value: str, replacement: str, site: str | None) -> None:
        rule = RedactionRule(value, replacement, frozenset([site]) if site else None)
        if len(value) >= MIN_SECRET_LENGTH and rule not in self._saved_rules:
            self._saved_rules = (rule, *self._saved_rules)
