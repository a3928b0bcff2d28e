"""Tasks and replays on sites that need a one-time code, HTTP authentication or a certificate exception."""

import asyncio
import base64
import contextlib
from urllib.parse import parse_qsl, quote

import pyotp
import pytest

from app.store.secrets import SecretKind
from tests.support.app import ScriptedTaskDriver
from tests.support.routines import read_routine_text, record_routine, start_replay
from tests.support.servers import Response, Site
from tests.support.tls import enable_tls

SEED = "JBSWY3DPEHPK3PXPJBSWY3DPEHPK3PXQ"
TOTP_URI = f"otpauth://totp/a?secret={SEED}&period=1"  # a replay waits for a code that has not been typed
ITEM_FORM = """<label>Item <input id=i></label>
<button onclick="fetch('/hit?' + i.value); o.textContent = 'Saved ' + i.value">Save</button><p id=o>"""
CODE_FIELDS = {
    "one field": "<input name=code aria-label=Code oninput='o.innerText = value'><p id=o></p>",
    "boxes": "<input name=code aria-label=Code maxlength=1 size=1 oninput='nextSibling.focus()'>"
    + "<input name=code aria-label=Digit maxlength=1 size=1 oninput='nextSibling.focus()'>" * 5,
}


@pytest.fixture
def add_secret(app):
    secrets, names = app.runtime.dependencies.secrets, set()

    def add_site_secret(name, *arguments, **options):
        names.add(name)
        asyncio.run(secrets.add_site_secret(name, *arguments, **options))

    yield add_site_secret
    for name in names:
        asyncio.run(secrets.remove_site_secret(name))


@pytest.fixture
def start_task(app):
    with contextlib.ExitStack() as stack:
        yield lambda instruction: stack.enter_context(
            contextlib.closing(ScriptedTaskDriver(app, app.model, instruction))
        )


def save_item(driver):
    driver.act_on("Item", "type", text="Lamp")
    driver.act_on("Save")


def replay_item(app, name, site, item):
    task = app.wait_for_status(
        app.post(f"agent/routines/{name}/run", params={"item": item}, heal=False)["id"]
    )
    assert task["status"] == "completed", f"{task['error']}\n{read_routine_text(app, name)}"
    assert f"/hit?{item}" in site.hits
    return task


class TwoFactorSite(Site):
    """Its index needs a password and then a one-time code. Each code is accepted once."""

    def __init__(self, code_fields):
        super().__init__()
        self.accepted_codes, self.is_signed_in = [], False
        self._code_form = f"<form method=post action=/check>{code_fields}<button>Verify</button></form>"
        self.add_page("/", self._render_index)
        self.add_page("/login", lambda _: Response(self._code_form))
        self.add_page("/check", self._check_code)
        self.add_page("/hit", "")

    def _render_index(self, _):
        login_form = """<form method=post action=/login>
            <input type=password name=password aria-label=Password>
            <button>Sign in</button></form>"""
        return Response(ITEM_FORM if self.is_signed_in else login_form)

    def _check_code(self, _):
        code = "".join(value for _, value in parse_qsl(self.posts[-1].decode()))
        if code in self.accepted_codes or not pyotp.parse_uri(TOTP_URI).verify(code, valid_window=60):
            return Response("Wrong code", 401)
        self.accepted_codes.append(code)
        self.is_signed_in = True
        return Response(status=303, headers={"Location": "/"})


@pytest.mark.parametrize("layout", CODE_FIELDS)
def test_routine_signs_in_with_a_one_time_code_that_is_never_shown_or_stored(app, add_secret, layout):
    def sign_in_and_save(driver):
        assert f"{{{{secret:code}}}} on {site.url} (the current one-time code)" in driver.request.text
        driver.call_tool("navigate", url=site.url)
        driver.act_on("Password", "type", text="{{secret:password}}", enter=True)
        outputs.append(driver.act_on("Code", "type", text="{{secret:code}}"))
        driver.act_on("Verify")
        save_item(driver)

    outputs = []
    with TwoFactorSite(CODE_FIELDS[layout]) as site:
        add_secret("password", site.url, "correct-horse-9")
        add_secret("code", site.url, TOTP_URI)
        text = record_routine(app, app.model, f"On {site.url} save Lamp", sign_in_and_save, layout)
        for site.is_signed_in, item in ((False, "Desk"), (True, "Sofa")):
            task = replay_item(app, layout, site, item)
            outputs.append(str([step["output"] for step in task["steps"]]))
    assert len(site.accepted_codes) == 2
    assert not any(f'value="{digit}"' in outputs[0] for digit in site.accepted_codes[0])
    assert not any(code in output for code in site.accepted_codes for output in [*outputs, text])
    assert not any(SEED.encode() in file.read_bytes() for file in app.home.data_directory.glob("deskhand.*"))


def test_one_time_code_is_typed_only_on_its_site(add_secret, start_task, site):
    add_secret("code", site.other_url, SEED, kind=SecretKind.TOTP)
    driver = start_task(f"Sign in to {site.url}")
    output = driver.call_tool("navigate", url=site.add_page("/", f"Key {SEED} <input aria-label=Code>"))
    assert "Key {{secret:code}}" in output
    assert f"is for {site.other_url} only" in driver.act_on("Code", "type", text="{{secret:code}}")


def require_http_login(site, page=ITEM_FORM):
    """Protects the index of `site`, and returns the list of the credentials that it receives."""

    def render_index(handler):
        if header := handler.headers["Authorization"]:
            credentials.append(base64.b64decode(header.removeprefix("Basic ")).decode())
        if header and credentials[-1] == "ada:pass:wörd":
            return Response(page)
        return Response("Sign in", 401, {"WWW-Authenticate": 'Basic realm="Staff"'})

    credentials = []
    site.add_page("/", render_index)
    site.add_page("/hit", "")
    return credentials


def test_saved_login_answers_http_authentication_in_a_task_and_a_replay(app, add_secret, save_routine, site):
    require_http_login(site)
    add_secret("staff", site.url, "pass:wörd", kind=SecretKind.HTTP, username="ada")
    routine = save_routine("save Lamp", save_item)
    routine.replay_for_result(item="Desk")
    assert "/hit?Desk" in site.hits
    assert "wörd" not in routine.text


def test_saved_login_goes_only_to_its_site_and_is_not_retried(add_secret, start_task, site):
    credentials = require_http_login(site)
    add_secret("staff", site.url, "outdated", kind=SecretKind.HTTP, username="ada")
    driver = start_task(f"Open {site.url} and {site.other_url}")
    assert "secret:staff" not in driver.request.text
    assert "Use hand_over" in driver.call_tool("navigate", url=site.other_url)
    assert credentials == []
    for path in ("/", "/?again"):
        assert 'rejected the user name and password in the secret "staff"' in driver.call_tool(
            "navigate", url=site.url + path
        )
    assert credentials == ["ada:outdated"]


def test_routine_kept_after_a_manual_http_sign_in_opens_the_site(app, start_task, site):
    async def sign_in_as_user():
        """A headless browser has no sign-in dialog, so the credentials go into the browser's cache by URL."""
        connection = await app.runtime.agent.channels["browser_use"]._launcher.get_connection("")
        page = connection.tab_owners[-1].tab.page
        await page.goto(site.url.replace("//", f"//ada:{quote('pass:wörd')}@"))
        await page.goto(site.url)

    require_http_login(site)
    driver = start_task(f"On {site.url} save Lamp")
    assert "Use hand_over" in driver.call_tool("navigate", url=site.url)
    driver.send_calls(("hand_over", {"reason": "Sign in"}))
    app.wait_for_status(driver.id, "waiting")
    app.runtime.agent.run_blocking(sign_in_as_user())
    app.answer_request(driver.id, approve=True)
    driver.wait_for_output()
    save_item(driver)
    app.post("agent/routines", task_id=driver.finish_task()["id"], name="Manual sign-in")
    replay_item(app, "Manual sign-in", site, "Desk")


def test_untrusted_certificate_needs_approval_and_a_replaced_one_asks_again(app, start_task, site, tmp_path):
    fingerprint = enable_tls(site, tmp_path)
    site.add_page("/hit", "")
    url = site.add_page("/", ITEM_FORM)
    driver = start_task(f"On {site.url} save Lamp")
    request, output = driver.call_and_answer("navigate", {"approve": False}, url=url)
    assert (request["risk"], fingerprint in request["text"]) == ("certificate", True)
    assert "did not accept the certificate" in output
    assert "Advanced" not in driver.call_tool("read")
    assert site.hits == []

    driver.call_and_answer("navigate", {"approve": True}, url=url)
    save_item(driver)
    app.post("agent/routines", task_id=driver.finish_task()["id"], name="Self-signed")
    replay_item(app, "Self-signed", site, "Desk")

    new_fingerprint = enable_tls(site, tmp_path)
    task_id = start_replay(app, "Self-signed", item="Sofa")
    assert new_fingerprint in app.answer_request(task_id, approve=False)["text"]
    assert app.wait_for_status(task_id)["status"] == "failed"
    assert "/hit?Sofa" not in site.hits


def test_untrusted_certificate_in_a_new_tab_needs_approval(start_task, site, tmp_path):
    with Site() as secure_site:
        enable_tls(secure_site, tmp_path)
        link = f"<a target=_blank href={secure_site.add_page('/', ITEM_FORM)}>Stock</a>"
        driver = start_task(f"Use {site.url} and {secure_site.url}")
        driver.call_tool("navigate", url=site.add_page("/", link))
        request, output = driver.call_and_answer("click", {"approve": True}, ref=driver.find_ref("Stock"))
    assert request["text"].startswith(f"Open {secure_site.url} although")
    assert 'textbox "Item"' in output
