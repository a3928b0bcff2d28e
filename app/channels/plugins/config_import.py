"""Converts the `mcpServers` block of Claude Desktop and Cursor to manifests without secrets."""

import json
import os
import re
import shlex
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from app.channels.plugins.manifest import REFERENCE_PATTERN, Manifest, build_token_name, read_text
from app.loop.redaction import map_text
from app.models.model import Json
from app.protocol.errors import InvalidInputError, format_validation_errors

_IMPORTED_KEYS = ("description", "command", "args", "env", "cwd", "url", "headers")
_SECRET_NAME = re.compile(
    r"key|token|secret|pass|pwd|auth|credential|cookie|session|bearer|signature|dsn|webhook"
    r"|(?<![a-z])(pat|pw|pin)(?![a-z])",
    re.IGNORECASE,
)
_SECRET_VALUE = re.compile(
    r"://[^/\s]*@"  # a URL with credentials
    r"|://\S*\?\S*="  # a URL with a query string
    r"|(?i:password|pwd|secret|token|key|authorization|cookie)\"?\s*[=:]"  # a connection string, or JSON
    r"|(?<![A-Za-z0-9])(?=[A-Za-z]*\d)(?=\d*[A-Za-z])[A-Za-z0-9]{16}"  # random characters
    r"|[0-9a-f]{8}(-[0-9a-f]{4}){3}-"
)
_BOOLEAN_VALUE = re.compile(r"true|false|yes|no|on|off|none|[01]?", re.IGNORECASE)
_NAME_VALUE_PAIR = re.compile(r"(?P<name>[\w-]+)(=|:\s*(?!//))(?P<value>.*)", re.DOTALL)
_CURSOR_VARIABLE = re.compile(r"\$\{(workspaceFolder|workspaceFolderBasename|pathSeparator|/)\}")
_AUTH_SCHEME = re.compile(r"(?i:bearer|basic|token) +")


def read_servers(path: Path) -> Json:
    try:
        document = json.loads(read_text(path))
    except (json.JSONDecodeError, RecursionError) as error:
        raise InvalidInputError(f"{path} is not valid JSON: {error}.") from error
    servers = document.get("mcpServers") if isinstance(document, dict) else None
    if not isinstance(servers, dict) or not servers:
        raise InvalidInputError(f'{path} has no servers under "mcpServers".')
    return servers


def derive_plugin_id(name: str) -> str:
    return "-".join(re.findall(r"[^\W_]+", name.lower()))[:40].rstrip("-")


def convert_server(name: str, server: Any, source: Path) -> tuple[Manifest, dict[str, str]]:
    """Return the manifest for `server`, and the tokens to store in the keyring. Blocking."""
    if not isinstance(server, dict):
        raise InvalidInputError("It is not a JSON object.")
    if server.get("disabled") is True:
        raise InvalidInputError("It is disabled in that file.")
    if server.get("auth"):
        raise InvalidInputError(
            'It signs in with OAuth, which Deskhand cannot do. Put a token under "headers".'
        )
    if "envFile" in server:
        raise InvalidInputError('Deskhand does not read "envFile". Put the values under "env".')
    fields = {
        key: _stringify_scalars(server[key])
        for key in _IMPORTED_KEYS
        if server.get(key) not in (None, "", [], {})
    }
    # Cursor starts the servers of a project's .cursor/mcp.json in that project.
    directory = source.parent.parent if source.parent.name == ".cursor" else source.parent
    expand_variables = partial(_CURSOR_VARIABLE.sub, partial(_resolve_cursor_variable, source))
    if isinstance(fields.get("command"), str) and isinstance(fields.get("args", []), list):
        fields["command"], *leading_args = _split_command(fields["command"], directory, expand_variables)
        fields["args"] = [*leading_args, *fields.get("args", [])]
    fields = map_text(fields, expand_variables, keys=False)
    if "disabledTools" in server:
        fields["hidden"] = server["disabledTools"]
    try:
        manifest = Manifest.model_validate({"id": derive_plugin_id(name), "name": name, **fields})
    except ValidationError as error:
        raise InvalidInputError(f"It has a mistake: {format_validation_errors(error.errors())}.") from error
    extractor = _SecretExtractor(manifest.id)
    changes: Json = {
        "args": [
            extractor.extract_from_argument(f"arg{index + 1}", arg, manifest.args[index - 1] if index else "")
            for index, arg in enumerate(manifest.args)
        ],
        "env": {key: extractor.extract_from_value(key, key, value) for key, value in manifest.env.items()},
        "headers": {
            key: extractor.extract_from_value(key, key, value) for key, value in manifest.headers.items()
        },
        "url": manifest.url and extractor.extract_from_value("url", "", manifest.url),
    }
    # Relative paths resolve against `directory`. If none is used, do not make the plugin depend on it.
    relative_paths = (
        text for text in (manifest.command or "", *manifest.args) if text and not Path(text).is_absolute()
    )
    needs_cwd = "cwd" in fields or any(_path_exists(directory, text) for text in relative_paths)
    if needs_cwd and not manifest.cwd.startswith(("~", "$")):
        changes["cwd"] = str(directory / manifest.cwd)
    return manifest.model_copy(update=changes), extractor.tokens


def _resolve_cursor_variable(source: Path, variable: re.Match[str]) -> str:
    if not variable[1].startswith("workspace"):
        return os.sep
    project = source.parent.parent
    if source.parent.name != ".cursor" or project == Path.home():
        raise InvalidInputError(
            f"It uses {variable[0]}, but this is no project's .cursor/mcp.json. Write the folder out."
        )
    return project.name if variable[1].endswith("Basename") else str(project)


def _split_command(command: str, directory: Path, expand_variables: Callable[[str], str]) -> list[str]:
    """Split `command` into arguments, unless it is an executable path that contains spaces.

    Cursor accepts a full command line in this field.
    """
    if _path_exists(directory, expand_variables(command)):
        return [command]
    lexer = shlex.shlex(command, posix=True)
    lexer.whitespace_split, lexer.commenters, lexer.escape = True, "", ""  # keep backslashes in Windows paths
    try:
        words = list(lexer)
    except ValueError:  # an unmatched apostrophe, as in a user name
        return [command]
    is_command_line = words and (
        Path(words[0]).name == words[0] or _path_exists(directory, expand_variables(words[0]))
    )
    return words if is_command_line else [command]


def _path_exists(directory: Path, text: str) -> bool:
    return os.path.exists(directory / text.removeprefix("~/"))  # noqa: PTH110 (Path's raises for a long text)


def _stringify_scalars(value: Any) -> Any:
    """Convert numbers and booleans in a list or dict, such as ports and flags, to strings."""

    def stringify_scalar(item: Any) -> Any:
        return json.dumps(item) if isinstance(item, int | float) else item

    if isinstance(value, dict):
        return {name: stringify_scalar(item) for name, item in value.items() if item is not None}
    return [stringify_scalar(item) for item in value] if isinstance(value, list) else value


class _SecretExtractor:
    """Replaces values whose name or format suggests a secret with keyring token references.

    Other values stay inline, because every stored secret is redacted from results.
    """

    def __init__(self, plugin_id: str) -> None:
        self.tokens: dict[str, str] = {}
        self._plugin_id = plugin_id

    def extract_from_argument(self, token_key: str, text: str, previous_argument: str) -> str:
        if (pair := _NAME_VALUE_PAIR.fullmatch(text)) and _SECRET_NAME.search(pair["name"]):
            return text[: pair.start("value")] + self.extract_from_value(
                token_key, pair["name"], pair["value"]
            )
        flag = (
            previous_argument
            if re.fullmatch(r"-[\w-]+", previous_argument) and not text.startswith("--")
            else ""
        )
        return self.extract_from_value(token_key, flag, text)

    def extract_from_value(self, token_key: str, name: str, text: str) -> str:
        start = scheme.end() if (scheme := _AUTH_SCHEME.match(text)) else 0
        if (
            REFERENCE_PATTERN.match(text, start)
            or "${env:" in text
            or _BOOLEAN_VALUE.fullmatch(text)
            or _path_exists(Path.home(), text)
        ):
            return text
        if not (scheme or _SECRET_NAME.search(name) or _SECRET_VALUE.search(text)):
            return text
        token_key = re.sub(r"[^\w-]", "_", token_key)
        self.tokens[build_token_name(self._plugin_id, token_key)] = text[start:]
        return text[:start] + "{{token:" + token_key + "}}"
