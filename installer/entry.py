"""Entry point of the frozen executable.

There `sys.executable` is this program, so it also emulates Python: plugins, the document parser and
Playwright's downloader are all started as `sys.executable` with a script, `-m` or `-c`.
"""

import ctypes
import os
import runpy
import sys
import traceback
import types
from pathlib import Path

lazy from app.__main__ import main as run_deskhand

_SEARCH_PATH_VARIABLES = ("LD_LIBRARY_PATH", "DYLD_LIBRARY_PATH", "QT_PLUGIN_PATH", "QML2_IMPORT_PATH")


def remove_bundle_from_search_paths(bundle: Path) -> None:
    """Keep child processes, such as a browser or an editor, from loading the libraries in `bundle`.

    This process is not affected: the dynamic loader read its search path at startup.
    """
    for name in _SEARCH_PATH_VARIABLES:
        directories = os.environ.pop(name, "").split(os.pathsep)
        if external_directories := [
            directory for directory in directories if directory and not Path(directory).is_relative_to(bundle)
        ]:
            os.environ[name] = os.pathsep.join(external_directories)
    # If it inherited these, a child instance of this program would skip its library setup.
    for name in [name for name in os.environ if name.startswith(("_PYI_", "LD_LIBRARY_PATH_ORIG"))]:
        del os.environ[name]
    if sys.platform == "win32":
        os.add_dll_directory(str(bundle))  # unlike SetDllDirectoryW, not inherited by child processes
        ctypes.windll.kernel32.SetDllDirectoryW(None)


def is_python_invocation(arguments: list[str]) -> bool:
    """Return True for `-m`, `-c` or a .py path. A document dropped on the icon must never be executed."""
    first_argument = arguments[0] if arguments else ""
    return (first_argument in ("-m", "-c") and len(arguments) > 1) or first_argument.endswith(".py")


def run_as_python(first_argument: str, *other_arguments: str) -> None:
    try:
        if first_argument == "-m":
            sys.argv = list(other_arguments)
            runpy.run_module(other_arguments[0], run_name="__main__", alter_sys=True)
        elif first_argument == "-c":
            sys.argv = [first_argument, *other_arguments[1:]]
            module = sys.modules["__main__"] = types.ModuleType("__main__")
            exec(other_arguments[0], vars(module))
        else:
            sys.argv = [first_argument, *other_arguments]
            sys.path.insert(0, str(Path(first_argument).resolve().parent))
            runpy.run_path(first_argument, run_name="__main__")
    except Exception:  # if uncaught, the GUI executable would show a dialog that blocks the caller
        traceback.print_exc()
        sys.exit(1)


def main() -> None:
    directory = Path(__file__).parent
    remove_bundle_from_search_paths(directory.parent if sys.platform == "darwin" else directory)
    # If unset, a frozen Playwright stores browsers in the bundle. An empty value selects its default cache.
    os.environ.setdefault("PLAYWRIGHT_BROWSERS_PATH", "")
    # Finder's PATH lacks the directories of `npx` and `uvx`, which plugins use.
    if sys.platform == "darwin":
        tool_directories = ("/opt/homebrew/bin", "/usr/local/bin", str(Path.home() / ".local/bin"))
        os.environ["PATH"] = ":".join(dict.fromkeys([*os.get_exec_path(), *tool_directories]))
    if is_python_invocation(sys.argv[1:]):
        run_as_python(*sys.argv[1:])
    else:
        run_deskhand()


if __name__ == "__main__":
    main()
