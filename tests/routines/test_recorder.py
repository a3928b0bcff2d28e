"""Recording a demonstration. A second CDP client simulates the user with real input events."""

import json
import tomllib

import pytest
from playwright.sync_api import sync_playwright

from tests.support import routines
from tests.support.app import launch_runtime, wait_until
from tests.support.browser import start_external_browser
from tests.support.model import ScriptedModel
from tests.support.servers import Response

LOGIN = """<form method=post action=/desk><label>User <input name=u></label>
    <label>Password <input type=password name=p></label><button>Log in</button></form>"""
TICKET_PAGE = """<p>Ticket: {ticket}<table><tr><th>Customer<th>{rows}</table>
    <form hidden id=f method=post action=/filed><input type=hidden name=who id=who>
    <label>Reference <input name=ref></label><label>Remark <textarea name=remark></textarea></label>
    <label>Size <select name=size><option>Small<option>Large</select></label>
    <label><input type=checkbox name=rush> Rush</label><button>File it</button></form>"""
ROW = """<tr><td>{0}<td><span style="cursor:pointer"
    onclick="who.value = '{0}'; f.hidden = false">Edit</span>"""


@pytest.fixture(scope="module")
def recording_app(tmp_path_factory):
    with (
        ScriptedModel() as model,
        start_external_browser(tmp_path_factory.mktemp("profile")) as cdp_url,
        launch_runtime(tmp_path_factory.mktemp("home"), model, f"[browser]\ncdp_url = '{cdp_url}'") as api,
    ):
        api.enable_browser()
        api.browser = cdp_url
        yield api
        assert not model.requests


@pytest.fixture
def start_recording(recording_app):
    """Return a function that starts a recording and returns its task id and the user's tab."""
    with sync_playwright() as playwright:

        def start_and_attach(name, url):
            task_id = recording_app.post("agent/routines/teach", name=name, url=url)["id"]
            recording_app.wait_for_status(task_id, "waiting")
            tabs = playwright.chromium.connect_over_cdp(recording_app.browser).contexts[0].pages
            return task_id, next(tab for tab in tabs if tab.url == url)

        yield start_and_attach


def test_demonstration_is_compiled_to_a_routine(recording_app, start_recording, site, fresh_keyring):
    def serve_tickets(ticket, *names):
        site.add_page("/desk", TICKET_PAGE.format(ticket=ticket, rows="".join(map(ROW.format, names))))

    serve_tickets("T-1001", "Acme", "Globex")
    site.add_page("/filed", "<p>Filed. Thank you.")
    task_id, tab = start_recording("File one", site.add_page("/", LOGIN))
    tab.get_by_label("User").click()
    tab.keyboard.type("ada")
    tab.keyboard.press("Tab")
    tab.keyboard.type("tr0ub4dor&3")
    tab.keyboard.press("Enter")
    tab.get_by_text("Globex").wait_for()
    tab.wait_for_timeout(1000)  # simulates the user's delay after a page load
    tab.get_by_text("Edit").nth(1).click()
    tab.get_by_label("Reference").click()
    tab.keyboard.type("T-1001")
    tab.get_by_label("Remark").click()
    tab.keyboard.type("One\nTwo")
    tab.keyboard.press("Tab")
    tab.keyboard.press("ArrowDown")
    tab.get_by_text("Rush").click()
    tab.get_by_text("File it").click()
    tab.get_by_text("Thank you").wait_for()
    recording_app.answer_request(task_id, approve=True)
    task = recording_app.wait_for_status(task_id, "completed")

    text = routines.read_routine_text(recording_app, "File one")
    print(text)
    assert list(fresh_keyring.entries.values()) == ["tr0ub4dor&3"]
    assert "tr0ub4dor" not in text + json.dumps(task) and "T-1001" not in text
    assert list(tomllib.loads(text)["parameters"]) == ["user", "remark", "size", "customer"]
    serve_tickets("T-2", "Hooli", "Acme", "Globex")
    site.posts.clear()
    task = routines.replay_routine(recording_app, "File one", customer="Acme", size="Small")
    assert task["status"] == "completed", task["error"]
    assert site.posts == [
        b"u=ada&p=tr0ub4dor%263",
        b"who=Acme&ref=T-2&remark=One%0D%0ATwo&size=Small&rush=on",
    ]


def test_typed_url_is_a_step_and_closing_the_tab_saves_the_routine(recording_app, start_recording, site):
    site.add_page("/old", Response("", 302, {"Location": "/new"}))
    site.add_page("/new", "<button onclick=\"fetch('/rung')\">Ring</button>")
    task_id, tab = start_recording("Ring", site.add_page("/", "Start"))
    tab.goto(f"{site.url}/old")
    tab.get_by_text("Ring").press("Enter")
    site.wait_for_request("/rung")
    wait_until(lambda: recording_app.get_task(task_id)["step_count"] >= 3)
    tab.close()
    recording_app.wait_for_status(task_id, "completed")
    steps = tomllib.loads(routines.read_routine_text(recording_app, "Ring"))["steps"]
    assert [step.get("url", step["do"]) for step in steps] == [f"{site.url}/", f"{site.url}/old", "click"]


def test_empty_or_declined_demonstration_saves_no_routine(recording_app, site):
    for approve, expected_error in ((True, "Nothing was recorded"), (False, "You ended the lesson")):
        task_id = recording_app.post("agent/routines/teach", name="None", url=site.add_page("/", "Start"))[
            "id"
        ]
        recording_app.answer_request(task_id, approve=approve)
        assert expected_error in recording_app.wait_for_status(task_id, "failed")["error"]
    assert not routines.get_routine_path(recording_app, "None").exists()


def test_recording_is_rejected_in_a_headless_browser(api):
    api.enable_browser()
    assert "hidden" in api.post_expecting_error("agent/routines/teach", 409, name="Any")
