"""Decides which files `open_file` may open, and for which it asks. Every function is blocking."""

import os
import re
import stat
from collections.abc import Iterable, Sequence
from pathlib import Path, PurePath

from app.loop.tool import ToolError
from app.protocol.limits import truncate_text
from app.system.file_reading import is_inside
from app.system.filesystem import expand_path

HEADER_BYTES = 1024
# Opening a file or bundle with one of these suffixes runs it, installs it, or follows it to another file.
_RUNNABLE_SUFFIXES = frozenset(
    """exe com scr pif cpl msi msp mst msc msix msixbundle appx appxbundle application appref-ms gadget
    diagcab bat cmd ps1 psm1 psc1 vb vbs vbe js jse mjs ws wsf wsc wsh sct hta chm reg inf xll ahk au3
    lnk url scf library-ms searchconnector-ms settingcontent-ms rdp
    app command tool terminal workflow action scpt scptd applescript prefpane saver pkg mpkg dmg mobileconfig
    webloc inetloc fileloc
    desktop appimage run bin deb rpm snap flatpak flatpakref
    sh bash zsh csh ksh fish py pyw pyc pyz pyzw pl rb php tcl lua jar jnlp apk""".split()  # noqa: SIM905
)
_RUNNABLE_HEADER = re.compile(
    rb"(?:\xef\xbb\xbf)?#!|\x7fELF|MZ.{0,60}\0"  # a script, a Linux program, a Windows program
    rb"|\xfe\xed\xfa[\xce\xcf]|[\xce\xcf]\xfa\xed\xfe|\xca\xfe\xba\xbe"  # Mach-O, or a Java class
    rb"|L\0\0\0\x01\x14\x02\0|book\0\0\0\0mark"  # a Windows shortcut, a macOS alias
    rb"|(?:\s*#[^\n]*\n)*+\s*\[(?:Desktop Entry|InternetShortcut)\]",
    re.S,
)


def resolve_document(raw_path: str, granted_directories: Sequence[Path], data_directory: Path) -> Path:
    """Return the real path of the file or directory `raw_path`. Raise ToolError if it must not be opened."""
    label, path = truncate_text(raw_path, 200), expand_path(raw_path)
    if not path.is_absolute():
        matches = [directory / path for directory in granted_directories if os.path.lexists(directory / path)]
        if len(matches) != 1 or not raw_path.strip():
            raise ToolError(f'Give the full path of "{label}".')
        path = matches[0]
    # Resolving \\host\share is enough to make Windows authenticate to that host.
    drives = {directory.drive.lower() for directory in granted_directories}
    if path.drive.startswith("\\\\") and path.drive.lower() not in drives:
        raise ToolError(f"{label} is on a network share that is not a granted folder.")
    try:
        real_path = Path(os.path.realpath(path, strict=True))
        if is_inside(real_path, data_directory):
            raise ToolError("Deskhand's own folder cannot be used.")
        if _has_runnable_suffix(path) or _is_runnable(real_path):
            raise ToolError(f"{label} is a program, script or shortcut, and open_file never runs one.")
    except (OSError, ValueError) as error:
        raise ToolError(f"Cannot open {label}: {getattr(error, 'strerror', None) or error}.") from error
    return real_path


def is_granted(path: Path, granted_directories: Iterable[Path]) -> bool:
    return any(is_inside(path, Path(os.path.realpath(directory))) for directory in granted_directories)


def is_path_mentioned(path: PurePath, user_messages: Iterable[str]) -> bool:
    """Return True if a message has `path`, or its last components, as a whole.

    A single component counts only if it has a suffix, because a name such as "config" is also a word.
    """
    parts = path.parts
    forms = [parts[index:] for index in range(len(parts)) if index < len(parts) - 1 or path.suffix]
    if path.is_relative_to(Path.home()):
        forms.append(("~", *path.relative_to(Path.home()).parts))
    alternatives = "|".join(re.escape(PurePath(*form).as_posix()) for form in forms)
    pattern = re.compile(
        rf"(?<![\w./~-])(?:file://)?(?:{alternatives})/?(?![\w/-]|\.\w)",
        re.A | (re.I if os.name == "nt" else 0),
    )
    return bool(forms) and any(pattern.search(message.replace(os.sep, "/")) for message in user_messages)


def _has_runnable_suffix(path: Path) -> bool:
    # Windows ignores trailing dots and spaces, and "name::$DATA" refers to the file "name".
    name = path.name.casefold().removesuffix("::$data").rstrip(". ")
    is_plain_directory = path.is_dir() and not (path / "Contents").exists()  # a macOS bundle has Contents
    return "." in name and name.rpartition(".")[2] in _RUNNABLE_SUFFIXES and not is_plain_directory


def _is_runnable(path: Path) -> bool:
    mode = path.stat().st_mode
    if stat.S_ISDIR(mode):
        return (path / "Contents" / "MacOS").exists() or _has_runnable_suffix(path)
    if not stat.S_ISREG(mode):
        raise ToolError(f"{path} is not an ordinary file.")
    with path.open("rb") as file:
        has_runnable_header = bool(_RUNNABLE_HEADER.match(file.read(HEADER_BYTES)))
    # On FAT and NTFS volumes every file has the execute permission, so a document's suffix overrides it.
    return has_runnable_header or _has_runnable_suffix(path) or bool(mode & 0o111 and not path.suffix)
