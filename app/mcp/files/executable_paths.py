"""Recognizes paths whose content a program may execute: hooks, shell profiles and startup entries."""

from pathlib import PurePath

_INERT_DOTFILES = frozenset({".gitignore", ".gitkeep", ".dockerignore", ".editorconfig"})
# These match anywhere in a path, because the granted directory may be inside one of them.
_STARTUP_PATHS = (
    *("powershell", "windowspowershell", "programs/startup", "word/startup", "xlstart"),
    *("desktop.ini", "autorun.inf"),
    *("launchagents", "launchdaemons"),
    *(".config", ".git", ".ssh", "autostart", "systemd/user", "profile.d", "cron.d"),
)
# The system runs or resolves these files when they are opened, and some when their directory is displayed.
_EXECUTABLE_SUFFIXES = (
    *(".bat", ".cmd", ".ps1", ".psm1", ".vbs", ".vbe", ".jse", ".wsf", ".wsh", ".hta", ".reg"),
    *(".exe", ".scr", ".pif", ".msi", ".msc", ".lnk", ".url", ".scf", ".library-ms", ".searchconnector-ms"),
    *(".command", ".terminal", ".desktop"),
)


def may_be_executed(path: PurePath, granted_directory: PurePath) -> bool:
    """Return True if a program may execute `path`, which restoring a backup would not undo."""
    # Windows ignores trailing dots and spaces, and "name::$DATA" refers to the file "name".
    names = [name.casefold().removesuffix("::$data").rstrip(". ") for name in path.parts]
    relative_names = names[len(granted_directory.parts) :]
    normalized_path = f"/{'/'.join(names)}/"
    return (
        any(name.startswith(".") and name not in _INERT_DOTFILES for name in relative_names)
        or "appdata" in relative_names
        or any(f"/{startup_path}/" in normalized_path for startup_path in _STARTUP_PATHS)
        or names[-1].endswith(_EXECUTABLE_SUFFIXES)
    )
