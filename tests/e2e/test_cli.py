import signal
import subprocess
import sys
import zipfile
from pathlib import Path

import psutil
import pytest

from tests.support.app import have_all_exited, wait_until
from tests.support.desktop import needs_desktop
from tests.support.model import HANG, call, finish


def build_browse_script(url, *names):
    """Return a model script that opens `url`, clicks `names` and returns the last line or the denial."""

    def handle_step(request):
        if not request.reply_count:
            return [call("navigate", url=url)]
        if request.reply_count <= len(names):
            return [call("click", ref=request.find_ref(names[request.reply_count - 1]))]
        if "did not allow" in request.new_text:
            return finish(request.new_text, success=False)
        return finish(request.new_text.splitlines()[-1])

    return handle_step


@pytest.fixture
def server_api(deskhand):
    process, api = deskhand.launch_app("serve")
    api.process = process
    api.enable_browser()
    yield api
    api.http.close()


def test_switches_tasks_and_exit_codes(deskhand, server_api, model, site):
    url = site.add_page("/", "<button onclick=\"o.textContent = 'It is 42\\x1b[2J'\">Count</button><p id=o>")
    model.step = build_browse_script(url, "Count")
    assert deskhand("switch", "browser", "off") == "Browser is off.\n"
    assert "Browser is switched off" in deskhand("run", "browser", "Count", code=1)
    assert deskhand("switch", "browser_use", "on", "--json")["flags"]["browser_use_enabled"]
    assert 'no channel "fax"' in deskhand("run", "fax", "x", "--json", code=1)["error"]
    output = deskhand("ask", "Please", "count", "at", url)
    assert output.startswith("It is 42[2J\n")
    assert '2. Click "Count"' in output
    assert deskhand("ask", "Hello") == "On it.\n"
    model.step = lambda request: finish("No luck", success=False)
    failed = deskhand("run", "browser_use", "Try", "--json", code=1)
    assert [task["status"] for task in deskhand("tasks", "--json")["tasks"]] == ["failed", "completed"]
    assert f"{failed['id']}  failed" in deskhand("tasks")
    assert "no task" in deskhand("cancel", "nothing", code=1)
    for invalid_id in ("nothing", "", f"{failed['id']}/cancel"):
        assert "no task" in deskhand("pause", invalid_id, code=1)
    assert "without a window" in deskhand(code=1)
    assert "already running" in deskhand("serve", code=1)


def test_approvals_on_the_terminal_and_with_answer(deskhand, server_api, model, site):
    script = "fetch('/', {method: 'DELETE'}).then(() => o.textContent = 'Gone')"
    url = site.add_page("/", f'<button onclick="{script}">Delete</button><p id=o>')
    model.step = build_browse_script(url, "Delete")
    assert "did not allow" in deskhand("run", "browser", url, typed="n\n", code=1)
    assert not site.posts
    assert "[y]es" in deskhand("run", "browser", url, typed="y\n")
    assert len(site.posts) == 1
    task_id = server_api.submit_task(url)
    server_api.wait_for_status(task_id, "waiting")
    deskhand("answer", task_id, "--approve", "--scope", "always")
    assert server_api.wait_for_status(task_id)["result"] == "Gone"
    assert "not waiting" in deskhand("answer", task_id, "--deny", code=1)
    assert deskhand("approvals") == f"delete   {site.url}\n"
    assert deskhand("approvals", "--revoke", "delete", site.url, "--json") == {"grants": []}


def test_cancel_command_and_sigint_cancel_tasks(deskhand, server_api, model):
    model.step = lambda request: HANG
    running = deskhand.spawn_command("run", "browser", "Wait")
    assert model.hanging.wait(30)
    running.send_signal(signal.SIGINT)
    assert running.wait(30) == 130
    first, second = server_api.submit_task("a"), server_api.submit_task("b")
    assert deskhand("cancel", first, "--json")["status"] == "cancelled"
    assert second in deskhand("cancel", "--all")
    assert {task["status"] for task in server_api.get("agent/tasks")["tasks"]} == {"cancelled"}


def test_killed_task_is_reported_once_and_temporary_app_runs(deskhand, server_api, model, site):
    model.step = lambda request: HANG
    [task_id] = server_api.send_message("Please wait")["task_ids"]
    assert model.hanging.wait(30)
    descendants = psutil.Process(server_api.process.pid).children(recursive=True)
    server_api.process.kill()
    wait_until(lambda: have_all_exited(descendants))
    assert "not running" in deskhand("tasks", code=1)

    model.step = build_browse_script(url := site.add_page("/", "From a temporary app"))
    assert deskhand("run", "browser", url, "--json")["result"] == "From a temporary app"
    assert not deskhand.home.runtime.exists()
    _, api = deskhand.launch_app("serve")
    assert "stopped unexpectedly" in api.get_task(task_id)["error"]
    assert len(api.list_messages(role="result")) == 1
    assert len([request for request in model.list_requests("step") if request.task == "wait"]) == 1
    api.http.close()


def test_doctor_reports_checks_and_invalid_config(deskhand, model):
    checks = {check["name"]: check for check in deskhand("doctor", "--json")["checks"]}
    assert list(checks) == [
        "settings",
        "local model",
        "frontier model",
        "browser",
        "display",
        "desktop",
        "keyring",
    ]
    assert "GNOME Keyring" in checks["keyring"]["detail"]
    model.models = {}
    assert "ollama pull" in deskhand("doctor", code=1)
    deskhand.home.create_data_directory()
    deskhand.home.config.write_text("[limits]\nsteps = 'many'")
    for command in (["doctor"], ["serve"], ["ask", "Hi"]):
        assert "limits.steps: Input should be a valid integer" in deskhand(*command, code=1)
    assert deskhand.home.config.read_text() == "[limits]\nsteps = 'many'"


@needs_desktop
def test_keys_and_secrets_in_a_real_keyring(deskhand, desktop, model):
    daemon = desktop.start_process(
        "gnome-keyring-daemon", "--foreground", "--unlock", "--components=secrets", stdin=subprocess.PIPE
    )
    daemon.stdin.write("password")
    daemon.stdin.close()
    list_names_command = [
        "dbus-send",
        "--print-reply",
        "--dest=org.freedesktop.DBus",
        "/",
        "org.freedesktop.DBus.ListNames",
    ]
    wait_until(
        lambda: (
            b"org.freedesktop.secrets" in subprocess.check_output(list_names_command, env=desktop.environment)
        )
    )
    deskhand.home.create_data_directory()
    deskhand.home.config.write_text(
        f"[model]\nprovider = 'openai'\nname = 'scripted'\nurl = '{model.url}/v1'"
    )
    deskhand("key", typed="sk-planted\n")
    assert "shop  https://shop.example" in deskhand(
        "secret", "add", "shop", "shop.example", typed="pw-planted\n"
    )
    deskhand("ask", "My password is pw-planted")
    assert "Bearer sk-planted" in model.requests[0].headers.values()
    assert "My password is {{secret:shop}}" in model.requests[0].text
    assert not any(
        b"planted" in file.read_bytes() for file in deskhand.home.data_directory.rglob("*") if file.is_file()
    )
    assert deskhand("secret", "remove", "shop", "--json") == {"secrets": {}}


def test_wheel_contains_resources_and_entry_point(tmp_path):
    root = Path(__file__).parents[2]
    subprocess.check_call(
        [sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", tmp_path], cwd=root
    )
    with zipfile.ZipFile(next(tmp_path.glob("*.whl"))) as wheel:
        wheel.extractall(tmp_path / "unpacked")
    resource_files = [
        f for f in (root / "resources").rglob("*") if f.is_file() and "__pycache__" not in f.parts
    ]
    assert all((tmp_path / "unpacked" / file.relative_to(root)).exists() for file in resource_files)
    assert "deskhand = app.__main__:main" in next(tmp_path.glob("unpacked/*/entry_points.txt")).read_text()
