"""Finds an installed application by its name, alias or category."""

import difflib
import re
import tomllib
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache

import resources
from app.loop.tool import ToolError
from app.screens.snapshot import quote_text
from app.system.text import normalize_text

FILE_PLACEHOLDER = "\0"


@dataclass(frozen=True)
class Application:
    name: str
    command: tuple[str, ...]  # from the system's application list, never from a model
    aliases: tuple[str, ...] = ()
    categories: tuple[str, ...] = ()  # such as "Text Editor"
    # Linux only: `command` with FILE_PLACEHOLDER for a document. Empty if the program opens none.
    file_command: tuple[str, ...] = ()


@cache
def _load_name_lists() -> dict[str, list[list[str]]]:
    return tomllib.loads(resources.read_text("programs.toml"))


def _normalize_name(name: str) -> str:
    return re.sub(r"[\W_]+", "", re.sub(r"^the |\.exe$|\.app$| app$", "", normalize_text(name)))


def is_command_runner(program: str) -> bool:
    """Return True if `program` is a terminal or a Run dialog."""
    return any(
        re.fullmatch(name, _normalize_name(program))
        for names in _load_name_lists()["run_commands"]
        for name in names
    )


def is_interpreter(program: str) -> bool:
    """Return True if `program` runs the file that it is given."""
    return any(re.fullmatch(name, _normalize_name(program)) for name in _load_name_lists()["interpreters"][0])


def is_file_manager(program: str) -> bool:
    return any(_normalize_name(program) in names for names in _load_name_lists()["file_managers"])


def is_instance_of(process_name: str, program: Application) -> bool:
    """Return True if `process_name`, as in `Window.program`, may be a process of `program`."""
    executable = re.split(r"[/\\]", program.command[0])[-1] if program.command else ""
    names = set(map(_normalize_name, (program.name, executable, *program.aliases)))
    process_name = _normalize_name(process_name)
    launchers = (group[1:] for group in _load_name_lists()["launchers"] if group[0] == process_name)
    return not names.isdisjoint([process_name, *next(launchers, ())])


def list_instances(process_name: str, programs: Sequence[Application]) -> list[Application]:
    return [program for program in programs if is_instance_of(process_name, program)]


def find_application(requested_name: str, programs: Sequence[Application]) -> Application:
    normalized_name = _normalize_name(requested_name)
    programs = [program for program in programs if "deskhand" not in _normalize_name(program.name)]
    synonyms = next((names for names in _load_name_lists()["alike"] if normalized_name in names), [])
    for name in (normalized_name, *synonyms):
        for field in ("name", "aliases", "categories"):
            for program in programs:
                names = getattr(program, field)
                if name and name in map(_normalize_name, [names] if field == "name" else names):
                    return program
        word_matches = [
            candidate
            for candidate in programs
            if name in map(_normalize_name, candidate.name.split()) and not _is_uninstaller(candidate)
        ]
        if len({program.name for program in word_matches}) == 1:
            return word_matches[0]
    partial_matches = {
        candidate.name: candidate
        for candidate in programs
        if len(normalized_name) > 2
        and normalized_name in _normalize_name(candidate.name)
        and not _is_uninstaller(candidate)
    }
    if len(partial_matches) == 1:
        return next(iter(partial_matches.values()))
    installed = sorted({program.name for program in programs})
    suggestions = (
        list(partial_matches)
        or difflib.get_close_matches(requested_name, installed, 8, 0.4)
        or installed[:30]
    )
    error_prefix = "Several programs match" if partial_matches else "No installed program is called"
    raise ToolError(
        f"{error_prefix} {quote_text(requested_name)}. There are: {', '.join(suggestions) or 'none'}."
    )


def _is_uninstaller(program: Application) -> bool:
    return "uninstall" in program.name.casefold()
