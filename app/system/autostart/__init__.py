"""Start at login. The operating system's entry is the only stored state, as the user can edit it there."""

import os
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Protocol

from app.protocol.errors import DeskhandError

if sys.platform == "win32":
    lazy from app.system.autostart.run_key import RunKey as PlatformEntry
elif sys.platform == "darwin":
    lazy from app.system.autostart.launch_agent import LaunchAgent as PlatformEntry
else:
    lazy from app.system.autostart.xdg import XdgEntry as PlatformEntry


class AutostartEntry(Protocol):
    """One platform's login item. All methods are blocking."""

    def is_enabled(self) -> bool: ...

    def register_command(self, command: Sequence[str], environment: Mapping[str, str]) -> None: ...

    def unregister_command(self) -> None: ...


def create_system_entry() -> AutostartEntry:
    return PlatformEntry()


def build_launch_command() -> list[str]:
    """Return the command that starts this installation with no console and no window."""
    is_frozen, executable = getattr(sys, "frozen", False), Path(sys.executable)
    windowed_executable = executable.with_name("deskhandw.exe" if is_frozen else "pythonw.exe")
    # -P keeps a directory named "app" in the working directory from shadowing the package.
    return [
        str(windowed_executable if windowed_executable.exists() else executable),
        *([] if is_frozen else ["-P", "-m", "app"]),
        "--background",
    ]


def is_autostart_enabled() -> bool:
    try:
        return create_system_entry().is_enabled()
    except OSError as error:
        raise DeskhandError(f"Cannot read the system's login items: {error.strerror}.") from error


def set_autostart(is_enabled: bool, data_directory: Path) -> None:
    try:
        if is_enabled:
            create_system_entry().register_command(
                build_launch_command(),
                {"DESKHAND_HOME": str(data_directory)} if os.getenv("DESKHAND_HOME") else {},
            )
        else:
            create_system_entry().unregister_command()
    except OSError as error:
        raise DeskhandError(f"Cannot change the system's login items: {error.strerror}.") from error
