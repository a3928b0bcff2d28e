"""Start at login on Linux: a desktop entry in the XDG autostart directory."""

import os
import re
from collections.abc import Mapping, Sequence
from pathlib import Path

# The keys with which KDE and GNOME disable an entry without deleting it.
_DISABLED_MARKER = re.compile(rb"^(Hidden *= *true|X-GNOME-Autostart-enabled *= *false)", re.MULTILINE)


class XdgEntry:
    def __init__(self) -> None:
        config_directory = Path(os.environ.get("XDG_CONFIG_HOME") or Path.home() / ".config")
        self.path = config_directory / "autostart" / "deskhand.desktop"

    def is_enabled(self) -> bool:
        return self.path.exists() and not _DISABLED_MARKER.search(self.path.read_bytes())

    def register_command(self, command: Sequence[str], environment: Mapping[str, str]) -> None:
        # GLib resolves the executable before it unescapes %%, so a path that contains % also needs `env`.
        env_command = ["env", *(f"{name}={value}" for name, value in environment.items()), *command]
        fields = {
            "Type": "Application",
            "Name": "Deskhand",
            "Icon": "deskhand",
            "TryExec": command[0],  # the entry is skipped once Deskhand is uninstalled
            "Exec": " ".join(
                map(_quote_argument, env_command if environment or "%" in command[0] else command)
            ),
        }
        lines = (f"{name}={_escape_value(value)}\n" for name, value in fields.items())
        self.path.parent.mkdir(parents=True, exist_ok=True)
        self.path.write_bytes(os.fsencode("[Desktop Entry]\n" + "".join(lines)))

    def unregister_command(self) -> None:
        self.path.unlink(missing_ok=True)


def _quote_argument(argument: str) -> str:
    if re.fullmatch(r"[\w./=-]+", argument):
        return argument
    return '"' + re.sub(r'(["`$\\])', r"\\\1", argument).replace("%", "%%") + '"'


def _escape_value(value: str) -> str:
    return value.replace("\\", r"\\").replace("\n", r"\n")
