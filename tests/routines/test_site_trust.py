"""Which write requests a routine sends without a question."""

import pytest

from app.routines import serialization
from tests.routines.conftest import SavedRoutine
from tests.support.app import wait_until
from tests.support.model import call, finish
from tests.support.orders import OrderSite, list_row_statuses, wait_for_batch
from tests.support.routines import get_routine_path

ROUTINE = """version = 1
name = "Note"
channel = "browser_use"
patience = 3

[[steps]]
do = "navigate"
url = "{url}/"

[[steps]]
do = "type"
text = "Call back"
on = {{ role = "textbox", name = "Note" }}
{extra_steps}"""
CLICK_STEP = '[[steps]]\ndo = "click"\nasks = {asks}\non = {{ role = "button", name = "{name}" }}'
FORM = '<form method=post action="{action}"><input aria-label=Note name=note><button>{name}</button></form>'
AUTOSAVE_PAGE = """<input aria-label=Note oninput="clearTimeout(window.timer); window.timer = setTimeout(
    () => fetch('/notes', {method: 'POST', body: 'note=' + this.value}), 1500)">"""


@pytest.fixture
def keep_routine(app, site):
    """Return a function that stores ROUTINE as a kept routine, with `page` as the site's index."""

    def store_routine(page, extra_steps=""):
        site.add_page("/", page)
        for path in ("/notes", "/notes/delete", "/checkout/pay"):
            site.add_page(path, "<p>Stored")
        routine, agent = SavedRoutine(app), app.runtime.agent
        text = ROUTINE.format(url=site.url, extra_steps=extra_steps)
        parsed_routine = serialization.parse_routine(text, routine.name)
        agent.run_blocking(agent.routines.add_routine(parsed_routine, [site.url]))
        return routine

    return store_routine


def test_autosave_after_the_last_step_does_not_ask(site, keep_routine):
    keep_routine(AUTOSAVE_PAGE).replay_for_result()
    assert wait_until(lambda: site.posts) == [b"note=Call back"]


def test_denied_autosave_after_the_last_step_fails_an_imported_routine(app, site, import_routine):
    app.post("agent/grants", kind="address", place=site.url)
    site.add_page("/", AUTOSAVE_PAGE)
    task_id = import_routine(ROUTINE.format(url=site.url, extra_steps="")).start_replay()
    assert app.answer_request(task_id, approve=False)["risk"] == "change"
    assert "You did not allow it" in app.wait_for_status(task_id, "failed")["error"]
    assert not site.posts


def test_write_to_another_site_asks(app, site, keep_routine):
    app.post("agent/grants", kind="address", place=site.other_url)
    page = FORM.format(action=f"{site.other_url}/notes", name="Save")
    task_id = keep_routine(page, CLICK_STEP.format(asks=[], name="Save")).start_replay()
    assert app.answer_request(task_id, approve=False)["risk"] == "change"
    assert "step 3 of 3" in app.wait_for_status(task_id, "failed")["error"]
    assert not site.posts and not app.model.requests


@pytest.mark.parametrize(
    "extra_steps",
    ['[[steps]]\ndo = "model"\ntext = "Save it"', CLICK_STEP.format(asks=[], name="Missing")],
    ids=["model step", "repair"],
)
def test_write_by_a_model_asks(app, site, keep_routine, extra_steps):
    app.model.step = lambda request: (
        finish("Saved.") if request.reply_count else [call("click", ref=request.find_ref("Save"))]
    )
    task_id = keep_routine(FORM.format(action="/notes", name="Save"), extra_steps).start_replay()
    app.wait_for_status(task_id, "waiting")
    assert not site.posts
    assert app.answer_request(task_id, approve=True)["risk"] == "change"
    app.wait_for_status(task_id, "completed")
    assert site.posts == [b"note=Call+back"]


@pytest.mark.parametrize(
    ("name", "action", "risk"), [("Delete", "/notes/delete", "delete"), ("Pay now", "/checkout/pay", "pay")]
)
def test_step_approval_covers_a_reclassified_write_except_a_payment(
    app, site, keep_routine, name, action, risk
):
    routine = keep_routine(FORM.format(action=action, name=name), CLICK_STEP.format(asks=["send"], name=name))
    task_id = routine.start_replay()
    assert app.answer_request(task_id, approve=False)["risk"] == risk
    app.wait_for_status(task_id, "failed")
    assert not site.posts
    app.post(f"agent/routines/{routine.name}/steps/3/approval", approved=True)
    task_id = routine.start_replay()
    if risk == "pay":
        assert app.answer_request(task_id, approve=True)["risk"] == "pay"
    app.wait_for_status(task_id, "completed")
    assert len(site.posts) == 1


@pytest.mark.parametrize("is_copied", [False, True], ids=["imported", "copied"])
def test_new_routine_asks_once_for_all_rows_and_runs(app, site, import_routine, tmp_path, is_copied):
    app.post("agent/grants", kind="address", place=site.url)
    text = (orders := OrderSite(site)).render_routine()
    routine = SavedRoutine(app) if is_copied else import_routine(text)
    path = get_routine_path(app, routine.name)
    path.parent.mkdir(exist_ok=True)
    path.write_text(f"{text}# edited\n", encoding="utf-8")
    api_path = f"agent/routines/{routine.name}"
    app.post(f"{api_path}/steps/1/approval", approved=False)  # writes the routine's metadata

    request = app.answer_request(task_id := routine.start_replay(), approve=False)
    assert request["risk"] == "change" and routine.name in request["text"]
    app.wait_for_status(task_id, "failed")
    (table_path := tmp_path / "orders.csv").write_text("customer,item\nA,Pen\nB,Ink\n")
    app.post(f"{api_path}/rows", path=str(table_path))
    app.answer_request(wait_until(lambda: app.get(f"{api_path}/rows")["task_id"]), approve=True)
    assert list_row_statuses(wait_for_batch(app, api_path)) == ["done", "done"]
    app.http.put(f"/api/{api_path}/text", json={"text": text.replace('"Al"', '"C"')}).raise_for_status()
    routine.replay_for_result()
    assert orders.customers == ["A", "B", "C"]
    assert ("change", site.url) not in [tuple(grant.values()) for grant in app.get("agent/grants")["grants"]]


def test_change_asks_once_per_task_and_covers_no_other_kind(app, site):
    page = """<button onclick="fetch('/notes', {method: 'POST', body: 'note=a'})">Save</button>
        <button onclick="fetch('/notes/delete', {method: 'POST', body: 'id=1'})">Delete</button>"""
    url, names = site.add_page("/", page), ["Save", "Save", "Delete"]
    site.add_page("/notes", "Stored")

    def select_action(request):
        if request.reply_count > len(names):
            return finish("Denied.", success=False)
        if request.reply_count:
            return [call("click", ref=request.find_ref(names[request.reply_count - 1]))]
        return [call("navigate", url=url)]

    app.model.step = select_action
    for run_count in (1, 2):
        task_id = app.submit_task(f"Save twice on {url}")
        assert app.answer_request(task_id, approve=True)["risk"] == "change"
        assert app.answer_request(task_id, approve=False)["risk"] == "delete"
        app.wait_for_status(task_id, "failed")
        assert site.posts == [b"note=a"] * 2 * run_count
