"""The visible browser on a real desktop: printing, and cookie encryption with GNOME Keyring."""

import contextlib
import sqlite3
import subprocess

import pytest

from tests.support.app import ScriptedTaskDriver, wait_until
from tests.support.desktop import needs_desktop
from tests.support.servers import Response

pytestmark = needs_desktop

PRINT_SCRIPTS = {
    "Page": "print()",
    "Command": "document.execCommand('print')",
    "Frame": "frames[0].print()",
    "Written pop-up": "const tab = window.open(); tab.document.write('Copy'); tab.print(); tab.close()",
    "Loaded pop-up": "window.open('/receipt')",
}


@contextlib.contextmanager
def start_task(deskhand, model, site):
    process, api = deskhand.launch_app("serve")
    api.enable_browser()
    yield ScriptedTaskDriver(api, model, f"Use {site.url} (process {process.pid})")
    process.terminate()
    process.wait(30)
    api.http.close()


def test_a_print_request_is_reported_and_does_not_block_the_task(deskhand, desktop, model, site):
    site.add_page("/receipt", "Receipt<script>print()</script>")
    buttons = "".join(
        f"<button onclick=\"{script}; result.append(this.textContent + ' returned. ')\">{name}</button>"
        for name, script in PRINT_SCRIPTS.items()
    )
    with start_task(deskhand, model, site) as task:
        task.call_tool(
            "navigate", url=site.add_page("/", f"{buttons}<iframe srcdoc=Copy></iframe><p id=result>")
        )
        for name in PRINT_SCRIPTS:
            observation = task.act_on(name)
            assert "The page asked to print" in observation, name
            assert ("Receipt" if name == "Loaded pop-up" else f"{name} returned") in observation
        task.finish_task()


def call_dbus(desktop, destination, path, method, *arguments):
    command = ["dbus-send", "--print-reply", f"--dest={destination}", path, method, *arguments]
    return subprocess.check_output(command, env=desktop.environment, text=True)


def start_keyring(desktop):
    command = ["gnome-keyring-daemon", "--foreground", "--unlock", "--components=secrets"]
    daemon = desktop.start_process(*command, stdin=subprocess.PIPE)
    daemon.stdin.write("password")
    daemon.stdin.close()
    list_names = ("org.freedesktop.DBus", "/", "org.freedesktop.DBus.ListNames")
    wait_until(lambda: "org.freedesktop.secrets" in call_dbus(desktop, *list_names))
    return daemon


def test_logins_move_to_the_keyring_and_survive_a_locked_one(deskhand, desktop, model, site):
    site.add_page("/login", Response("Welcome", headers={"Set-Cookie": "user=ada; Max-Age=9999; HttpOnly"}))
    site.add_page("/account", lambda request: Response(f"Cookie: {request.headers['Cookie']}"))
    deskhand.variables["DESKHAND_HEADLESS"] = "1"

    def open_page(path):
        with start_task(deskhand, model, site) as task:
            observation = task.call_tool("navigate", url=site.url + path)
            task.finish_task()
        return task.first_output + observation

    def get_cookie_versions():
        """v10 is the constant key, v11 the keyring's."""
        [file] = deskhand.home.browser_profile.glob("Default/**/Cookies")
        with contextlib.closing(sqlite3.connect(file)) as database:
            return [value[:3] for (value,) in database.execute("SELECT encrypted_value FROM cookies")]

    with pytest.MonkeyPatch.context() as patch:
        patch.setitem(deskhand.variables, "PYTHON_KEYRING_BACKEND", "keyring.backends.fail.Keyring")
        open_page("/login")
    assert get_cookie_versions() == [b"v10"]

    daemon = start_keyring(desktop)
    assert "Cookie: user=ada" in open_page("/account")
    assert get_cookie_versions() == [b"v11"]

    service = ("org.freedesktop.secrets", "/org/freedesktop/secrets", "org.freedesktop.Secret.Service.Lock")
    call_dbus(desktop, *service, "array:objpath:/org/freedesktop/secrets/collection/login")
    observation = open_page("/account")
    assert "Cookie: None" in observation
    assert "saved logins are not loaded" in observation

    daemon.terminate()
    daemon.wait(20)
    start_keyring(desktop)
    assert "Cookie: user=ada" in open_page("/account")
