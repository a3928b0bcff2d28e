"""Code shared by X11 and Wayland: desktop entries, processes and the accessibility bus."""

import configparser
import contextlib
import os
import re
import shlex
import shutil
import subprocess
from dataclasses import replace
from pathlib import Path

import platformdirs
import psutil

from app.loop.tool import ToolError
from app.screens.desktop.applications import FILE_PLACEHOLDER, Application
from app.screens.desktop.atspi import AtspiClient
from app.screens.desktop.readiness import ENABLE_ACCESSIBILITY_HINT

GIO_TIMEOUT_SECONDS = 10
# Some toolkits expose their controls only if one of these variables is set.
_ACCESSIBILITY_ENVIRONMENT = dict.fromkeys(
    ("QT_LINUX_ACCESSIBILITY_ALWAYS_ON", "ACCESSIBILITY_ENABLED", "GNOME_ACCESSIBILITY"), "1"
)


class LinuxSystem:
    accessibility_hint = (
        f"{ENABLE_ACCESSIBILITY_HINT} Chromium and Electron programs also need "
        f"--force-renderer-accessibility."
    )

    def __init__(self) -> None:
        self._atspi: AtspiClient | None = None

    @property
    def native_queries(self) -> AtspiClient | None:
        self._atspi = self._atspi or AtspiClient.connect_if_running()
        return self._atspi

    def is_process_busy(self, pid: int) -> bool:
        with contextlib.suppress(psutil.Error):
            return psutil.Process(pid).status() in (psutil.STATUS_RUNNING, psutil.STATUS_DISK_SLEEP)
        return False

    def list_applications(self) -> list[Application]:
        return [
            program for file in _list_desktop_entries().values() if (program := _read_desktop_entry(file))
        ]

    def find_file_handler(self, path: Path) -> Application:
        attribute = "standard::content-type"
        content_type = _run_gio("info", "--attributes", attribute, path.as_uri()).rpartition(
            f"{attribute}: "
        )[2]
        content_type = content_type.strip().replace("application/x-zerosize", "text/plain")
        # The first line ends with the id of the default program's desktop entry.
        entry_id = re.match(r".*?(\S+\.desktop)$", _run_gio("mime", content_type), re.M)
        file = entry_id and _list_desktop_entries().get(entry_id[1])
        if not (program := file and _read_desktop_entry(file, include_unlisted=True)):
            raise ToolError(f"No installed program opens {path.name} ({content_type}). Name one in `app`.")
        return program

    def launch_with_file(self, program: Application, path: Path) -> None:
        if not program.file_command:
            raise ToolError(f"{program.name} does not open files.")
        command = tuple(argument.replace(FILE_PLACEHOLDER, str(path)) for argument in program.file_command)
        self.launch_application(replace(program, command=command))

    def launch_application(self, program: Application) -> None:
        if not shutil.which(program.command[0]):
            raise ToolError(f"{program.name} is listed, but its program {program.command[0]} is missing.")
        inherited_environment = {
            name: value
            for name, value in os.environ.items()
            if not name.startswith(("DESKHAND_", "NO_AT_BRIDGE"))
        }
        # The shell exits immediately, which detaches the program. It does not interpret the arguments.
        subprocess.run(
            ["/bin/sh", "-c", '"$@" &', "sh", *program.command],
            env=inherited_environment | _ACCESSIBILITY_ENVIRONMENT,
            cwd=Path.home(),
            start_new_session=True,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            check=True,
        )

    def show_recording_indicator(self, label: str) -> contextlib.AbstractContextManager[None]:
        return contextlib.nullcontext()

    def close_connection(self) -> None:
        if self._atspi:
            self._atspi.close_connection()


def _run_gio(*arguments: str) -> str:
    try:
        return subprocess.check_output(
            ["gio", *arguments], stderr=subprocess.DEVNULL, timeout=GIO_TIMEOUT_SECONDS, errors="replace"
        )
    except (OSError, subprocess.SubprocessError) as error:
        raise ToolError(f"gio, of libglib2.0-bin, could not find the file's program: {error}") from error


def _list_desktop_entries() -> dict[str, Path]:
    """Return the desktop entries by id. The user's override the system's."""
    system_directories = platformdirs.site_data_dir(multipath=True).split(os.pathsep)
    files: dict[str, Path] = {}
    for directory in (platformdirs.user_data_dir(), *system_directories):
        for file in sorted((root := Path(directory, "applications")).rglob("*.desktop")):
            files.setdefault("-".join(file.relative_to(root).parts), file)
    return files


def _read_desktop_entry(file: Path, *, include_unlisted: bool = False) -> Application | None:
    parser = configparser.ConfigParser(interpolation=None, strict=False, delimiters="=")
    try:
        parser.read_string(file.read_text(encoding="utf-8-sig"))
        entry = parser["Desktop Entry"]
        name, arguments = entry["Name"], shlex.split(entry["Exec"].replace("\\\\", "\\"))
    except OSError, ValueError, KeyError, configparser.Error:
        return None
    command = tuple(
        argument.replace("%%", "%") for argument in arguments if not re.fullmatch(r"%\w|@@u?", argument)
    )
    excluding_flags = ("Hidden", "Terminal") if include_unlisted else ("NoDisplay", "Hidden", "Terminal")
    if not command or "true" in map(entry.get, excluding_flags):
        return None
    # Only a whole argument is replaced: inside a longer one, such as that of `sh -c`, a path could be code.
    file_command = tuple(
        FILE_PLACEHOLDER if re.fullmatch(r"%[fu]", argument, re.I) else argument.replace("%%", "%")
        for argument in arguments
        if not re.fullmatch(r"%[^fuFU%]", argument)
    )
    translated_names = [value for key, value in entry.items() if key.startswith("name[")]
    generic_names = [value for key, value in entry.items() if key.startswith("genericname")]
    executable_names = [Path(command[0]).name] * (len(command) == 1)
    categories = (*generic_names, *entry.get("Categories", "").split(";"))
    return Application(
        name,
        command,
        (file.stem.rsplit(".", 1)[-1], *executable_names, *translated_names),
        categories,
        file_command if FILE_PLACEHOLDER in file_command else (),
    )
