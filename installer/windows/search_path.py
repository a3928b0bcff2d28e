"""Adds the installation directory to the user's PATH (`add`), or removes it (`remove`). Setup runs this.

NSIS is not used for this, because it truncates strings at 1,024 characters and would corrupt a longer PATH.
"""

import contextlib
import ntpath
import sys
from pathlib import Path


def update_search_path(path: str, directory: str, *, add: bool) -> str:
    def normalize_entry(entry: str) -> str:
        return ntpath.normcase(entry.strip('"')).rstrip("\\")

    entries = path.split(";") if path else []
    other_entries = [entry for entry in entries if normalize_entry(entry) != normalize_entry(directory)]
    if not add:
        return ";".join(other_entries)
    return path if other_entries != entries else ";".join([*entries, directory])


if sys.platform == "win32" and __name__ == "__main__":
    import winreg

    with winreg.CreateKey(winreg.HKEY_CURRENT_USER, "Environment") as key:
        old_path, value_type = "", winreg.REG_EXPAND_SZ
        with contextlib.suppress(FileNotFoundError):
            old_path, value_type = winreg.QueryValueEx(key, "Path")
        new_path = update_search_path(old_path, str(Path(sys.executable).parent), add=sys.argv[1] == "add")
        winreg.SetValueEx(key, "Path", 0, value_type, new_path)
