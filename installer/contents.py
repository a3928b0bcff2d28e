"""Selects the bundle's contents: all of Deskhand, the standard library and the runtime dependencies.

PyInstaller follows import statements, but many modules are loaded by name, and a plugin may import any.
"""

import os
import re
import sys
import sysconfig
from collections.abc import Iterable, Iterator
from importlib import metadata
from importlib.machinery import EXTENSION_SUFFIXES
from pathlib import Path, PurePath

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from installer.product import PYPROJECT, ROOT

# readline and the dbm modules link GPL or similar libraries; the others require Tk or a terminal, or are
# development tools.
_EXCLUDED_STDLIB_MODULES = {
    *("readline", "_gdbm", "_dbm", "nis", "_curses", "_curses_panel", "curses", "tkinter", "_tkinter"),
    *("turtle", "turtledemo", "idlelib", "test", "lib2to3", "distutils", "ensurepip", "venv", "antigravity"),
}
# These packages are large, and PyInstaller's hooks select the parts that are used.
_HOOK_MANAGED_PACKAGES = ("pyside6", "shiboken6", "numpy", "pillow", "pywin32", "pyobjc")
_NON_RUNTIME_NAMES = {"test", "tests", "testing", "conftest", "__pyinstaller", "_pyinstaller"}
# On Windows, PyInstaller imports each collected package, and this one exits the process without typer.
_NOT_IMPORTABLE = ("mcp.cli",)
# LGPL packages, shipped as source files so that a user can replace them.
REPLACEABLE = ("Xlib", "pynput")

_QT_PLUGINS = re.compile(
    r"platforms/(lib)?q(xcb|wayland.*|windows|cocoa|offscreen)\.|platformthemes/|styles/|iconengines/"
    r"|platforminputcontexts/.*(compose|ibus)|imageformats/(lib)?q(?!pdf)|xcbglintegrations/|tls/"
    r"|wayland-(decoration-client|graphics-integration-client|shell-integration)/"
)
# An allowlist, because some Qt modules are available only under the GPL.
_QT_MODULES = {"Core", "Gui", "Widgets", "Svg", "SvgWidgets", "DBus", "Network", "OpenGL", "XcbQpa"}
_QT_MODULES |= {"WaylandClient", "WlShellIntegration"}
# Python's dependencies, and small Qt dependencies that many desktops lack. All other libraries come from the
# user's system: a bundled C++ runtime, GLib or Xlib breaks the graphics drivers and themes that Qt loads.
_BUNDLED_SYSTEM_LIBRARIES = re.compile(
    r"lib(python.*|ssl|crypto|sqlite3|ffi|bz2|lzma|uuid|crypt|mpdec"
    r"|xcb-(cursor|icccm|image|keysyms|render-util|util))\.so"
)


def list_distributions() -> list[metadata.Distribution]:
    """Return Deskhand's transitive runtime dependencies on this platform."""
    excluded_names = set(PYPROJECT["tool"]["uv"]["exclude-dependencies"])
    distributions_by_name: dict[str, metadata.Distribution] = {}
    seen, pending = set(), [(line, "") for line in PYPROJECT["project"]["dependencies"]]
    while pending:
        line, parent_extra = pending.pop()
        requirement = Requirement(line)
        name = canonicalize_name(requirement.name)
        if name in excluded_names or (
            requirement.marker and not requirement.marker.evaluate({"extra": parent_extra})
        ):
            continue
        distributions_by_name[name] = metadata.distribution(name)
        for extra in ("", *requirement.extras):
            if (name, extra) not in seen:
                seen.add((name, extra))
                pending += [(line, extra) for line in distributions_by_name[name].requires or ()]
    return [distributions_by_name[name] for name in sorted(distributions_by_name)]


def list_modules() -> list[str]:
    stdlib_directory = Path(sysconfig.get_path("stdlib"))
    stdlib_names = sys.stdlib_module_names - _EXCLUDED_STDLIB_MODULES
    files: list[PurePath] = [
        *(
            path.relative_to(stdlib_directory)
            for name in stdlib_names
            for path in (stdlib_directory / name).rglob("*.py")
        ),
        *(path.relative_to(ROOT) for path in (ROOT / "app").rglob("*.py")),
        *(path for package in _list_fully_bundled_packages() for path in package.files or ()),
    ]
    return sorted(
        name for name in {*stdlib_names, *_list_module_names(files)} if not name.startswith(_NOT_IMPORTABLE)
    )


def list_excluded_modules() -> list[str]:
    """Return the modules of the build environment, such as pytest, that optional imports would bundle."""
    required_names = {canonicalize_name(package.name) for package in list_distributions()} | {"deskhand"}
    unrelated_modules = (
        module
        for module, owners in metadata.packages_distributions().items()
        if module.isidentifier() and not required_names & set(map(canonicalize_name, owners))
    )
    return sorted({*unrelated_modules, *_EXCLUDED_STDLIB_MODULES, *_NOT_IMPORTABLE})


def list_data_files() -> Iterator[tuple[str, str]]:
    """Yield (source_path, bundle_directory) for each data file, including the plugin scripts."""
    for path in (ROOT / "resources").rglob("*"):
        if path.is_file() and "__pycache__" not in path.parts:
            yield str(path), str(path.parent.relative_to(ROOT))
    for package in (*list_distributions(), metadata.distribution("deskhand")):
        for file in package.files or ():  # some packages read their own version or entry points
            if file.parent.suffix == ".dist-info" and file.name in ("METADATA", "entry_points.txt"):
                yield str(file.locate()), str(file.parent)


def filter_shipped_entries(entries: Iterable[tuple[str, str, str]]) -> Iterator[tuple[str, str, str]]:
    """Drop excluded entries and symbolic links to them: macOS refuses to sign a dangling link."""
    for name, source, entry_type in entries:
        bundle_paths = [name, *[os.path.normpath(PurePath(name).parent / source)] * (entry_type == "SYMLINK")]
        if all(_is_shipped(bundle_path, source) for bundle_path in bundle_paths):
            yield name, source, entry_type


def _is_shipped(name: str, source: str) -> bool:
    bundle_path = PurePath(name).as_posix()
    if plugin := re.match(r"PySide6/(?:Qt/)?plugins/(.*)", bundle_path):
        return bool(_QT_PLUGINS.match(plugin[1]))
    if module := re.search(r"(?:^|/)(?:libQt6|Qt6|Qt(?=\w+\.framework))(\w+)\.", bundle_path):
        # Qt locates plugins relative to its load path, so on Linux drop the top-level symbolic links.
        return module[1] in _QT_MODULES and (sys.platform != "linux" or "/" in bundle_path)
    if bundle_path.endswith(("opengl32sw.dll", ".d.ts")):
        return False
    if is_system_library(source):
        return bool(_BUNDLED_SYSTEM_LIBRARIES.match(bundle_path))
    return True


def is_system_library(source: str) -> bool:
    is_library = re.match(r"(/usr)?/lib(64)?/([\w-]+-linux-\w+/)?lib[^/]+\.so", source)
    return sys.platform == "linux" and bool(is_library)


def _list_fully_bundled_packages() -> Iterator[metadata.Distribution]:
    return (
        package
        for package in list_distributions()
        if not package.name.lower().startswith(_HOOK_MANAGED_PACKAGES)
    )


def _list_module_names(files: Iterable[PurePath]) -> Iterator[str]:
    for file in files:
        parts = [*file.parts[:-1], file.name.partition(".")[0]]
        is_module = file.name.endswith((".py", *EXTENSION_SUFFIXES)) and all(map(str.isidentifier, parts))
        if is_module and not _NON_RUNTIME_NAMES.intersection(parts):
            yield ".".join(parts).removesuffix(".__init__")
