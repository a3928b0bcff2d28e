"""Unit tests of the packaging code. The slow full build runs in CI, followed by tests/smoke.py."""

import subprocess
import sys
from importlib import metadata

import pytest
from hypothesis import given
from hypothesis import strategies as st

from installer import contents, entry, notices, product
from installer.windows.search_path import update_search_path

INSTALL_DIRECTORY = r"C:\Users\Zoë\AppData\Local\Programs\Deskhand"


def run_entry_point(*arguments):
    command = [sys.executable, "-m", "installer.entry", *map(str, arguments)]
    return subprocess.run(command, cwd=product.ROOT, capture_output=True, text=True, check=False)


def test_entry_point_emulates_the_python_interpreter(tmp_path):
    (tmp_path / "neighbour.py").write_text("WORD = 'next door'")
    (tmp_path / "plugin.py").write_text(
        "import sys, neighbour; print(__name__, neighbour.WORD, sys.argv[1:])"
    )
    assert run_entry_point(tmp_path / "plugin.py", "-x").stdout == "__main__ next door ['-x']\n"
    assert run_entry_point("-m", "calendar", 2000, 1).stdout.split()[:2] == ["January", "2000"]
    failed = run_entry_point("-c", "1 / 0")
    assert failed.returncode == 1 and "ZeroDivisionError" in failed.stderr


def test_document_argument_is_not_executed(tmp_path):
    (tmp_path / "letter.txt").write_text("print('it ran')")
    process = run_entry_point(tmp_path / "letter.txt")
    assert not process.stdout and "No such command" in process.stderr


@pytest.mark.skipif(sys.platform == "win32", reason="there it changes this process's own search")
def test_other_programs_do_not_inherit_the_bundles_libraries(tmp_path, monkeypatch):
    inherited = {"LD_LIBRARY_PATH": f"{tmp_path}:/opt/own", "QT_PLUGIN_PATH": f"{tmp_path}/qt", "_PYI_X": "1"}
    monkeypatch.setattr(entry.os, "environ", inherited)
    entry.remove_bundle_from_search_paths(tmp_path)
    assert inherited == {"LD_LIBRARY_PATH": "/opt/own"}


def test_every_bundled_package_has_a_notice_and_a_permitted_licence():
    shipped = contents.list_distributions()
    text = notices.build_notices(shipped, [])
    assert all(f"\n{package.name} {package.version}: " in text for package in shipped)
    assert "GNU LESSER GENERAL PUBLIC LICENSE" in text
    names = {package.name.lower() for package in shipped}
    assert {"playwright", "greenlet"} <= names and not names & {"pytest", "mouseinfo"}


@pytest.mark.parametrize(
    ("license_metadata", "expected_error"),
    [
        ("License-Expression: GPL-3.0-only", "is under GPL"),
        ("License-Expression: MIT AND AGPL-3.0-only", "is under MIT AND AGPL"),
        ("Classifier: License :: OSI Approved :: GNU General Public License v2 (GPLv2)", "is under GNU"),
        ("Author: Nobody", "states no licence"),
    ],
)
def test_disallowed_licence_fails_the_build(tmp_path, license_metadata, expected_error):
    (tmp_path / "METADATA").write_text(f"Name: sample\nVersion: 1\n{license_metadata}\n")
    with pytest.raises(SystemExit, match=expected_error):
        notices.validate_licence(metadata.Distribution.at(tmp_path))


@pytest.mark.parametrize(
    ("bundle_path", "shipped"),
    [
        ("PySide6/Qt/lib/libQt6Widgets.so.6", True),
        ("PySide6/Qt6Core.dll", True),
        ("PySide6/Qt/lib/QtGui.framework/Versions/A/QtGui", True),
        ("PySide6/Qt/plugins/platforms/libqcocoa.dylib", True),
        ("PySide6/plugins/platforms/qwindows.dll", True),
        ("PySide6/Qt/lib/libQt6VirtualKeyboard.so.6", False),
        ("PySide6/Qt/lib/QtVirtualKeyboard.framework/Versions/A/QtVirtualKeyboard", False),
        ("PySide6/plugins/platforminputcontexts/qtvirtualkeyboardplugin.dll", False),
    ],
)
def test_only_allowlisted_qt_modules_are_bundled(bundle_path, shipped):
    entries = [(bundle_path, f"/site-packages/{bundle_path}", "BINARY"), ("link", bundle_path, "SYMLINK")]
    assert list(contents.filter_shipped_entries(entries)) == entries * shipped


@given(st.lists(st.sampled_from([r"C:\Tools", r"%USERPROFILE%\bin", '"D:\\a b"', "x" * 2000, ""])))
def test_uninstall_restores_the_path_variable(entries):
    path = ";".join(entries)
    installed = update_search_path(path, INSTALL_DIRECTORY, add=True)
    assert installed.startswith(path) and installed.endswith(INSTALL_DIRECTORY)
    assert update_search_path(installed, INSTALL_DIRECTORY.upper() + "\\", add=True) == installed
    assert update_search_path(installed, INSTALL_DIRECTORY, add=False) == path
