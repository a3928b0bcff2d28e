"""The setup program installs, upgrades and uninstalls, and what it installs passes the smoke test.

    python tests/smoke_windows.py SETUP.EXE [ARGUMENTS FOR smoke.py]

It installs for the current user, so run it on a machine that has no Deskhand.
"""

import os
import subprocess
import sys
import winreg
from pathlib import Path

from smoke import terminate_process, wait_until

LOCAL_APP_DATA = Path(os.environ["LOCALAPPDATA"])
INSTALL_DIRECTORY, DATA_DIRECTORY = LOCAL_APP_DATA / "Programs/Deskhand", LOCAL_APP_DATA / "Deskhand"
PROGRAM = INSTALL_DIRECTORY / "deskhand.exe"
SHORTCUT = Path(os.environ["APPDATA"], "Microsoft/Windows/Start Menu/Programs/Deskhand.lnk")
UNINSTALL_KEY = r"Software\Microsoft\Windows\CurrentVersion\Uninstall\Deskhand"
RUN_KEY = r"Software\Microsoft\Windows\CurrentVersion\Run"


def read_registry_value(path, name):
    try:
        with winreg.OpenKey(winreg.HKEY_CURRENT_USER, path) as key:
            return winreg.QueryValueEx(key, name)[0]
    except FileNotFoundError:
        return None


def check_install(setup):
    path = read_registry_value("Environment", "Path") or ""
    subprocess.check_call([setup, "/S"])
    assert SHORTCUT.exists() and (INSTALL_DIRECTORY / "_internal/THIRD-PARTY-NOTICES.txt").exists()
    assert read_registry_value(UNINSTALL_KEY, "DisplayVersion") in subprocess.check_output(
        [PROGRAM, "--version"], text=True
    )
    assert read_registry_value("Environment", "Path").startswith(path)
    assert read_registry_value("Environment", "Path").split(";").count(str(INSTALL_DIRECTORY)) == 1


def check_upgrade(setup):
    (stale := INSTALL_DIRECTORY / "_internal/of-an-older-version.dll").touch()
    process = subprocess.Popen([PROGRAM, "serve"])
    try:
        wait_until((DATA_DIRECTORY / "runtime.json").exists)
        assert subprocess.call([setup, "/S"]) and stale.exists(), "a running Deskhand was replaced"
    finally:
        terminate_process(process)
    check_install(setup)
    assert not stale.exists()


def check_uninstall():
    subprocess.check_call(
        [PROGRAM, "-c", "from app.system.autostart import set_autostart; set_autostart(True, None)"]
    )
    assert str(INSTALL_DIRECTORY / "deskhandw.exe") in read_registry_value(RUN_KEY, "Deskhand")
    subprocess.check_call(read_registry_value(UNINSTALL_KEY, "QuietUninstallString"))
    wait_until(
        lambda: not INSTALL_DIRECTORY.exists()
    )  # the uninstaller continues in a temporary copy of itself
    assert not (
        SHORTCUT.exists()
        or read_registry_value(UNINSTALL_KEY, "DisplayName")
        or read_registry_value(RUN_KEY, "Deskhand")
    )
    assert (DATA_DIRECTORY / "deskhand.db").exists()


def main(setup, *smoke_arguments):
    assert not INSTALL_DIRECTORY.exists() and not DATA_DIRECTORY.exists(), (
        "Deskhand is already installed on this machine"
    )
    path = read_registry_value("Environment", "Path") or ""
    check_install(setup)
    print("Installed.", flush=True)
    exit_code = subprocess.call(
        [sys.executable, Path(__file__).with_name("smoke.py"), PROGRAM, *smoke_arguments]
    )
    check_upgrade(setup)
    print("Upgraded.", flush=True)
    check_uninstall()
    assert (read_registry_value("Environment", "Path") or "") == path
    print("Uninstalled, and the data is kept.")
    sys.exit(exit_code)


if __name__ == "__main__":
    main(str(Path(sys.argv[1]).resolve()), *sys.argv[2:])
