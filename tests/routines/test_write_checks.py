"""A replay writes only to its own record, and its outcome follows from the site's responses."""

import json
import threading
from urllib.parse import parse_qs, urlsplit

import pytest
from websockets.sync.server import serve

from tests.support.app import wait_until
from tests.support.model import call, finish
from tests.support.routines import set_step_timeout
from tests.support.servers import Response

JSON_HEADERS = {"Content-Type": "application/json"}
CUSTOMER_IDS = {"Acme": 5, "Globex": 17, "Initech": 23, "Hooli": 41}
ACCOUNT_PAGE = """<title>Accounts</title>
    <label>Customer <select id=customer>
        <option>Acme<option>Globex<option>Initech<option>Hooli</select></label>
    <label>Credit limit <input id=limit></label><button id=save>Save</button><p id=message></p>
    <script>
    let record = {id: localStorage.lastId ?? 5}
    customer.onchange = async () => {
        const response = await fetch('/record?name=' + customer.value)
        if (response.ok) record = {...record, ...await response.json()}
    }
    save.onclick = async () => {
        const body = {tenant_id: 17, limit: Number(limit.value.replace(',', '')), csrf: String(Math.random())}
        localStorage.lastId = record.id
        await fetch('/customers/' + record.id, {method: 'PUT', body: JSON.stringify(body)})
        message.textContent = 'Saved'
    }
    </script>"""


def run_without_repair(routine, *, dry_run=False, **params):
    task = routine.api.post(f"agent/routines/{routine.name}/run", params=params, heal=False, dry_run=dry_run)
    return routine.api.wait_for_status(task["id"])


def get_outcome(task):
    return task["status"], task["run_outcome"]["kind"]


def load_record(handler):
    [name] = parse_qs(urlsplit(handler.path).query)["name"]
    return Response(json.dumps({"id": CUSTOMER_IDS[name]}), headers=JSON_HEADERS)


@pytest.fixture
def limit_routine(save_routine, site):
    def perform_task(driver):
        driver.act_on("Customer", "select", option="Globex")
        driver.act_on("Credit limit", "type", text="5000")
        driver.act_on("Save")

    site.add_page("/", ACCOUNT_PAGE)
    site.add_page("/record", load_record)
    for customer_id in CUSTOMER_IDS.values():
        site.add_page(f"/customers/{customer_id}", "")
    routine = save_routine("set the credit limit of Globex to 5000", perform_task)
    site.posts.clear()
    return routine


def test_write_is_withheld_unless_its_record_has_loaded(app, site, limit_routine):
    def run_with_record(response, customer):
        site.add_page("/record", response)
        return run_without_repair(limit_routine, customer=customer, credit_limit="1,900")

    empty_record = Response("{}", headers=JSON_HEADERS)
    task = run_with_record(empty_record, "Initech")
    assert get_outcome(task) == ("failed", "nothing_sent")
    assert "step 4 of 4" in task["error"] and "with which the routine was recorded" in task["error"]
    assert app.http.get(f"/api/agent/tasks/{task['id']}/steps/{task['step_count']}/picture").is_success

    for _ in range(2):  # two rows may be about one record
        assert get_outcome(run_with_record(load_record, "Initech")) == ("completed", "accepted")
    assert site.hits[-1] == "/customers/23" and json.loads(site.posts[-1])["limit"] == 1900

    assert 'the previous record, "Initech"' in run_with_record(empty_record, "Hooli")["error"]
    site.add_page("/record", Response(status=500))
    task = limit_routine.run_replay(customer="Hooli")
    assert get_outcome(task) == ("failed", "nothing_sent") and not app.model.requests
    assert "step 2 of 4" in task["error"] and "GET /record" in task["error"] and "500" in task["error"]
    assert len(site.posts) == 2


def test_write_must_have_the_recorded_endpoint_and_this_runs_values(site, limit_routine):
    set_step_timeout(limit_routine.api, limit_routine.name, 1)
    for old, new, expected_error in [
        ("Number(limit.value.replace(',', ''))", "5000", 'It should carry "900" in limit, but has "5000"'),
        ("'/customers/'", "'/suppliers/'", "PUT /suppliers/23 was not sent"),
        ("await fetch('/customers/'", "void ('/customers/'", "It should send PUT /customers/…, and did not"),
    ]:
        site.add_page("/", ACCOUNT_PAGE.replace(old, new))
        task = run_without_repair(limit_routine, customer="Initech", credit_limit="900")
        assert get_outcome(task) == ("failed", "nothing_sent") and expected_error in task["error"]
    assert not site.posts

    set_step_timeout(limit_routine.api, limit_routine.name, 15)
    site.add_page(
        "/", ACCOUNT_PAGE + "<script>limit.oninput = () => fetch('/seen', {method: 'POST'})</script>"
    )
    task = run_without_repair(limit_routine, customer="Initech", credit_limit="900")
    assert get_outcome(task) == ("completed", "accepted")
    assert "POST /seen" in task["result"] and "/seen" not in site.hits


def test_outcome_follows_from_the_response_or_its_absence(app, site, limit_routine):
    graphql_error = {"data": {"setLimit": {"userErrors": [{"message": "Limit is too high"}]}}}
    for response, kind, message in [
        (Response(json.dumps(graphql_error), headers=JSON_HEADERS), "rejected", "Limit is too high"),
        (Response(status=302, headers={"Location": "/login"}), "rejected", "sign in again"),
        (Response(status=500), "no_reply", "500"),
    ]:
        site.add_page("/customers/23", response)
        task = limit_routine.run_replay(customer="Initech")
        assert get_outcome(task) == ("failed", kind) and message in task["run_outcome"]["message"]
    assert not app.model.requests

    reply_event = threading.Event()
    site.add_page("/customers/41", lambda _: reply_event.wait(30) and Response())
    task_id = limit_routine.start_replay(customer="Hooli")
    site.wait_for_request("/customers/41")
    app.post(f"agent/tasks/{task_id}/cancel")
    reply_event.set()
    assert get_outcome(app.wait_for_status(task_id)) == ("cancelled", "no_reply")


def test_model_cannot_repeat_an_accepted_write(app, site, limit_routine):
    set_step_timeout(app, limit_routine.name, 0.4)
    site.add_page("/", ACCOUNT_PAGE.replace("message.textContent = 'Saved'", ""))
    app.model.step = lambda request: (
        [call("click", ref=request.find_ref("Save"))]
        if request.reply_count < 2
        else finish("Unsure.", success=False)
    )
    task = limit_routine.run_replay(customer="Initech")
    assert "The routine has already sent it" in app.model.requests[-1].new_text
    assert get_outcome(task) == ("failed", "accepted") and len(site.posts) == 1


def test_dry_run_shows_a_delayed_write_and_sends_nothing(site, limit_routine):
    delayed_page = ACCOUNT_PAGE.replace(
        "await fetch('/c", "await new Promise((r) => setTimeout(r, 700)); await fetch('/c"
    )
    site.add_page("/", delayed_page)
    task = run_without_repair(limit_routine, dry_run=True, customer="Initech", credit_limit="900")
    assert get_outcome(task) == ("completed", "nothing_sent")
    assert f"PUT {site.url}/customers/23\n  limit: 900\n  tenant_id: 17" in task["result"]
    assert "csrf" not in task["result"] and not site.posts


CONTACT_FORM = """<h1>Contacts</h1>{message}
    <form method=post action=/>
    <label>Name <input name=name value="{value}"></label><button>Add</button></form>"""


def test_duplicate_is_rejected_on_a_form_that_a_save_only_reloads(save_routine, site):
    def perform_task(driver):
        driver.act_on("Name", "type", text="Globex")
        driver.act_on("Add")

    def serve_form(message="", value=""):
        site.add_page(
            "/",
            lambda handler: Response(
                CONTACT_FORM.format(message=message, value=value)
                if handler.command == "POST"
                else CONTACT_FORM.format(message="", value="")
            ),
        )

    serve_form()
    routine = save_routine("add the contact Globex", perform_task)
    assert get_outcome(run_without_repair(routine, name="Required Parts")) == ("completed", "accepted")
    for message, value, kind in [
        ("Initech already exists", "", "rejected"),
        ("Nimi on jo käytössä", "Initech", "rejected"),
        ("Nimi on jo käytössä", "", "no_reply"),
    ]:
        serve_form(f"<p>{message}</p>", value)
        task = run_without_repair(routine, name="Initech")
        assert get_outcome(task) == ("failed", kind) and message in task["run_outcome"]["message"]


HANDWRITTEN_ROUTINE = """version = 1
name = "Balance"
channel = "browser_use"
answer = "{{balance}}"
parameters.customer = {{ default = "Globex" }}

[[steps]]
do = "navigate"
url = "{url}/"

[[steps]]
do = "type"
text = "{{customer}}"
on = {{ role = "textbox", name = "Customer" }}

[[steps]]
do = "read"
into = "balance"
at.line = "Balance: {{balance}}"
"""
BALANCE_PAGE = """<input aria-label=Customer id=customer><p id=balance>Balance: 10</p>
    <img src=/missing.png><script>
    fetch('/me'); fetch('/updates/poll'); fetch('/analytics', {method: 'POST'})
    customer.oninput = () => { clearTimeout(window.timer); window.timer = setTimeout(() => {
        const request = new XMLHttpRequest()
        request.open('GET', '/balance?customer=' + customer.value)
        request.onload = () => request.response > 0 && (balance.textContent = 'Balance: ' + request.response)
        request.send()
    }, 600) }</script>"""


def test_value_is_read_only_after_its_request_has_succeeded(app, site, import_routine):
    app.post("agent/grants", kind="address", place=site.url)
    routine = import_routine(HANDWRITTEN_ROUTINE.format(url=site.url))
    site.add_page("/", BALANCE_PAGE)
    site.add_page("/updates/poll", Response(delay=600))
    site.add_page("/analytics", Response(status=500))
    site.add_page("/balance", Response("90", delay=3))  # longer than a page gets to settle
    assert routine.replay_for_result(customer="Initech") == "90"
    site.add_page("/balance", Response('{"errors": [{"message": "Ledger is offline"}]}'))
    task = run_without_repair(routine, customer="Initech")
    assert task["status"] == "failed" and "Ledger is offline" in task["error"]


def test_rejected_trailing_autosave_fails_the_run(app, save_routine, site):
    site.add_page(
        "/",
        """<input aria-label=Note oninput="clearTimeout(window.timer); window.timer = setTimeout(
        () => fetch('/notes', {method: 'POST', body: 'note=' + this.value}), 800)">""",
    )
    site.add_page("/notes", "")
    routine = save_routine(
        "note Call back", lambda driver: driver.act_on("Note", "type", text="Call back") and None
    )
    assert wait_until(lambda: site.posts) and "/notes" in routine.text
    site.add_page("/notes", Response('{"error": "The note is locked"}', 423, JSON_HEADERS))
    task = run_without_repair(routine, note="Later")
    assert get_outcome(task) == ("failed", "rejected") and "The note is locked" in task["error"]


def test_rejected_draft_does_not_stop_the_final_save(app, save_routine, site):
    def perform_task(driver):
        driver.act_on("Title", "type", text="Quarterly plan")
        driver.act_on("Save")

    site.add_page(
        "/",
        """<input aria-label=Title id=field
            onkeyup="clearTimeout(window.timer); timer = setTimeout(save, 100, 1)">
        <button onclick="save(0)">Save</button><script>
        save = (isDraft) => fetch('/pages', {method: 'POST', body: `title=${field.value}&draft=${isDraft}`})
        </script>""",
    )
    site.add_page("/pages", "")
    routine = save_routine("add Quarterly plan", perform_task)
    assert "optional = true" in routine.text
    replies = iter([Response('{"error": "Body is required"}', 400, JSON_HEADERS), Response()])
    site.add_page("/pages", lambda handler: next(replies))
    assert get_outcome(run_without_repair(routine, title="Annual plan")) == ("completed", "accepted")
    assert site.posts[-1] == b"title=Annual plan&draft=0"


SOCKET_ROUTINE = """version = 1
name = "Chat"
channel = "browser_use"
steps = [
    {{ do = "navigate", url = "{url}/" }},
    {{ do = "click", optional = true, on = {{ role = "button", name = "Continue" }} }},
    {{ do = "click", on = {{ role = "button", name = "Post" }} }},
]"""


def test_dry_run_signs_in_and_withholds_a_socket_message(app, site, import_routine):
    app.post("agent/grants", kind="address", place=site.url)
    app.post("agent/grants", kind="change", place=site.url)
    messages, closed_event = [], threading.Event()
    with serve(lambda socket: messages.extend(socket) or closed_event.set(), "127.0.0.1", 0) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        site.add_page(
            "/", "<form method=post action=/gate><input type=password><button>Continue</button></form>"
        )
        site.add_page(
            "/gate",
            f"""<button id=post hidden onclick="socket.send(JSON.stringify({{text: 'Hi'}}))">Post</button>
            <script>
            const socket = new WebSocket('ws://127.0.0.1:{server.socket.getsockname()[1]}')
            socket.onopen = () => post.hidden = false</script>""",
        )
        task = run_without_repair(import_routine(SOCKET_ROUTINE.format(url=site.url)), dry_run=True)
        assert get_outcome(task) == ("completed", "nothing_sent") and "text: Hi" in task["result"]
        assert closed_event.wait(30) and not messages and "/gate" in site.hits
