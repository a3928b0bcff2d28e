from pathlib import PurePosixPath, PureWindowsPath

import pytest

from app.mcp.files.executable_paths import may_be_executed

DOCUMENTS = PureWindowsPath("C:/Users/Ann/Documents")
ROAMING = PureWindowsPath("C:/Users/Ann/AppData/Roaming")
HOME = PurePosixPath("/home/ann")


@pytest.mark.parametrize(
    ("granted_directory", "relative_path"),
    [
        (DOCUMENTS, "PowerShell/Profile.ps1"),
        (DOCUMENTS, "WindowsPowerShell/Modules/a/a.psd1"),
        (DOCUMENTS, "PowerShell"),  # the destination of a directory move
        (DOCUMENTS / "PowerShell", "powershell.config.json"),
        (DOCUMENTS, "run.BAT"),
        (DOCUMENTS, "run.bat. "),
        (DOCUMENTS, "run.bat::$DATA"),
        (DOCUMENTS, "site.url"),
        (DOCUMENTS, "photos/Desktop.ini"),
        (ROAMING, "Microsoft/Windows/Start Menu/Programs/Startup/a.js"),
        (ROAMING / "Microsoft/Windows/Start Menu/Programs/Startup", "a.js"),
        (ROAMING, "Microsoft/Excel/XLSTART/a.xml"),
        (HOME / "Library/LaunchAgents", "a.plist"),
        (HOME / ".config", "fish/config.fish"),
        (HOME / "project/.git/hooks", "pre-commit"),
        (HOME, "Desktop/a.desktop"),
    ],
)
def test_startup_and_script_paths_are_detected(granted_directory, relative_path):
    assert may_be_executed(granted_directory / relative_path, granted_directory)


@pytest.mark.parametrize(
    ("granted_directory", "relative_path"),
    [
        (DOCUMENTS, "Startup/pitch.md"),
        (DOCUMENTS, "powershell notes.txt"),
        (ROAMING / "Notes", "a.txt"),
        (HOME / ".notes", "a.md"),
        (HOME, "project/.gitignore"),
    ],
)
def test_documents_are_not_detected(granted_directory, relative_path):
    assert not may_be_executed(granted_directory / relative_path, granted_directory)
