import json
import plistlib
import shutil
import subprocess
import sys
import uuid
from pathlib import Path

import pytest

from app.protocol.errors import ConflictError, DeskhandError
from app.system import autostart
from app.system.autostart.launch_agent import LaunchAgent
from app.system.autostart.xdg import XdgEntry
from tests.support.app import wait_until

linux_only = pytest.mark.skipif(sys.platform != "linux", reason="XDG autostart")


@pytest.fixture(autouse=True)
def isolate_directories(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CONFIG_HOME", str(tmp_path / "config"))
    monkeypatch.setattr(Path, "home", lambda: tmp_path)


def test_command_starts_deskhand_from_any_working_directory(tmp_path):
    (tmp_path / "app").mkdir()
    (tmp_path / "app" / "__init__.py").write_text("raise SystemExit('not Deskhand')")
    process = subprocess.run(
        [*autostart.build_launch_command(), "--help"], cwd=tmp_path, capture_output=True, check=True
    )
    assert b"doctor" in process.stdout


def test_bundle_starts_its_own_program_without_a_console(tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "frozen", True, raising=False)
    monkeypatch.setattr(sys, "executable", str(tmp_path / "deskhand.exe"))
    assert (
        autostart.build_launch_command()[0] == sys.executable and "-m" not in autostart.build_launch_command()
    )
    (tmp_path / "deskhandw.exe").touch()
    assert autostart.build_launch_command()[0] == str(tmp_path / "deskhandw.exe")


@linux_only
@pytest.mark.skipif(not shutil.which("gio"), reason="GLib's gio is not installed")
@pytest.mark.parametrize("directory", ["plain", 'my "apps" $HOME `x` 100% \\ 文\'s'])
def test_glib_launches_the_entry_with_intact_arguments(tmp_path, directory):
    (program := tmp_path / directory / "deskhand").parent.mkdir()
    output_path = tmp_path / "heard.json"
    program.write_text(
        f"#!{sys.executable}\nimport json, os, sys\n"
        f"open('{output_path}~', 'w').write(json.dumps([*sys.argv[1:], os.environ['DESKHAND_HOME']]))\n"
        f"os.rename('{output_path}~', '{output_path}')"
    )
    program.chmod(0o755)
    (entry := XdgEntry()).register_command([str(program), directory], {"DESKHAND_HOME": directory})
    subprocess.run(["gio", "launch", entry.path], check=True)
    wait_until(output_path.exists)
    assert json.loads(output_path.read_text()) == [directory, directory]


@linux_only
def test_state_reflects_external_changes_to_the_xdg_entry(tmp_path):
    assert not autostart.is_autostart_enabled()
    autostart.set_autostart(True, tmp_path)
    assert autostart.is_autostart_enabled()
    XdgEntry().path.write_text(XdgEntry().path.read_text() + "Hidden=true\n")
    assert not autostart.is_autostart_enabled()
    autostart.set_autostart(True, tmp_path)
    assert autostart.is_autostart_enabled()
    autostart.set_autostart(False, tmp_path)
    assert not XdgEntry().path.exists()


@linux_only
def test_unwritable_directory_is_reported(tmp_path):
    (tmp_path / "config").touch()
    with pytest.raises(DeskhandError, match="login items: Not a directory"):
        autostart.set_autostart(True, tmp_path)


def test_launch_agent_is_added_and_removed():
    agent, program = LaunchAgent(), "/Applications/R&D <x>/Deskhand.app/Contents/MacOS/deskhand"
    with pytest.raises(ConflictError, match="Applications folder"):
        agent.register_command(
            ["/private/var/folders/x/AppTranslocation/y/d/Deskhand.app/Contents/MacOS/deskhand"], {}
        )
    assert not agent.is_enabled()
    agent.register_command([program], {})
    job = plistlib.loads(agent.path.read_bytes())
    assert (job["ProgramArguments"], job["RunAtLoad"], job["Label"]) == ([program], True, agent.path.stem)
    assert agent.is_enabled()
    agent.unregister_command()
    assert not agent.is_enabled()


@pytest.mark.skipif(sys.platform != "win32", reason="the Windows registry")
def test_run_key_is_added_and_removed(monkeypatch):
    import winreg

    from app.system.autostart import run_key

    monkeypatch.setattr(run_key, "NAME_PATTERN", f"Deskhand test {uuid.uuid4()}")
    entry = run_key.RunKey()
    assert not entry.is_enabled()
    try:
        entry.register_command([r"C:\My apps\deskhandw.exe", "--background"], {})
        with winreg.OpenKey(winreg.HKEY_CURRENT_USER, run_key.RUN_KEY_PATH) as key:
            assert winreg.QueryValueEx(key, run_key.NAME)[0] == r'"C:\My apps\deskhandw.exe" --background'
        assert entry.is_enabled()
        with winreg.CreateKey(winreg.HKEY_CURRENT_USER, run_key.APPROVED_KEY_PATH) as key:
            winreg.SetValueEx(key, run_key.NAME, 0, winreg.REG_BINARY, b"\x03" + bytes(11))
        assert not entry.is_enabled()
        entry.register_command(["deskhandw.exe"], {})
        assert entry.is_enabled()
    finally:
        entry.unregister_command()
    assert not entry.is_enabled()
