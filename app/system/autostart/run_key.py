"""Start at login on Windows: a value of the user's Run key."""

import contextlib
import subprocess
import sys
from collections.abc import Mapping, Sequence

assert sys.platform == "win32"
import winreg  # noqa: E402

NAME = "Deskhand"  # the uninstaller deletes it by this name
RUN_KEY_PATH = r"Software\Microsoft\Windows\CurrentVersion\Run"
# Task Manager disables an entry with a value under this key whose first byte is odd.
APPROVED_KEY_PATH = r"Software\Microsoft\Windows\CurrentVersion\Explorer\StartupApproved\Run"


class RunKey:
    def is_enabled(self) -> bool:
        approval_state = _read_value(APPROVED_KEY_PATH)
        return bool(_read_value(RUN_KEY_PATH)) and not (
            isinstance(approval_state, bytes) and approval_state[0] % 2
        )

    def register_command(self, command: Sequence[str], environment: Mapping[str, str]) -> None:
        """`environment` is ignored: a Run value cannot hold it, and the user's own variables apply."""
        with winreg.CreateKey(winreg.HKEY_CURRENT_USER, RUN_KEY_PATH) as key:
            command_line = f'"{command[0]}" {subprocess.list2cmdline(command[1:])}'.rstrip()
            winreg.SetValueEx(key, NAME, 0, winreg.REG_SZ, command_line)
        _delete_value(APPROVED_KEY_PATH)

    def unregister_command(self) -> None:
        _delete_value(RUN_KEY_PATH)
        _delete_value(APPROVED_KEY_PATH)


def _read_value(path: str) -> object:
    with contextlib.suppress(FileNotFoundError), winreg.OpenKey(winreg.HKEY_CURRENT_USER, path) as key:
        return winreg.QueryValueEx(key, NAME)[0]
    return None


def _delete_value(path: str) -> None:
    with (
        contextlib.suppress(FileNotFoundError),
        winreg.OpenKey(winreg.HKEY_CURRENT_USER, path, access=winreg.KEY_SET_VALUE) as key,
    ):
        winreg.DeleteValue(key, NAME)
