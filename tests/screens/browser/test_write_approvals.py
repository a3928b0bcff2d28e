"""A write request is paused before it is sent, whatever sends it and whatever the control is called."""

import json
import threading
import time

import pytest
from websockets.sync.server import serve

from tests.support.app import wait_until
from tests.support.model import call
from tests.support.servers import Response

YES, NO = {"approve": True}, {"approve": False}
JAVASCRIPT = {"Content-Type": "text/javascript"}
JSON = {"Content-Type": "application/json"}
POST = "fetch('/record', {method: 'POST', body: 'a=1'})"
SENDERS = {
    "fetch": POST,
    "keepalive": "fetch('/record', {method: 'POST', body: 'a=1', keepalive: true})",
    "xhr": "const request = new XMLHttpRequest(); request.open('PUT', '/record'); request.send('a=1')",
    "sync xhr": "const request = new XMLHttpRequest(); request.open('POST', '/record', false); "
    "request.send('a=1')",
    "beacon": "navigator.sendBeacon('/record', 'a=1')",
    "form": "form.submit()",
    "form in a pop-up": "form.target = '_blank'; form.submit()",
    "frame": "frames[0].postMessage('', '*')",
    "cross-site frame": "frames[1].postMessage('', '*')",
    "worker": "worker.postMessage('')",
    "service worker": "navigator.serviceWorker.ready.then(each => each.active.postMessage(''))",
    "timer": f"setTimeout(() => {POST}, 1200)",
}


@pytest.fixture(autouse=True)
def accept_writes(site):
    site.add_page("/record", Response("{}", headers=JSON))


def build_button(script, label="Zork"):
    return (
        f"<button onclick=run()>{label}</button><p id=out></p><script>function run() {{ {script} }}</script>"
    )


def click_and_answer(task, answer, name="Zork"):
    return task.call_and_answer("click", answer, ref=task.find_ref(name))


@pytest.mark.parametrize("script", SENDERS.values(), ids=SENDERS)
def test_write_is_sent_only_after_approval(start_task, site, script):
    site.add_page("/relay.js", Response(f"onmessage = () => {POST}", headers=JAVASCRIPT))
    site.add_page("/frame", "<script src=/relay.js></script>")
    html = f"""{build_button(script)}<form id=form method=post action=/record>
        <input type=hidden name=a value=1></form>
        <iframe src=/frame></iframe><iframe src={site.other_url}/frame></iframe>
        <script>const worker = new Worker('/relay.js');
        navigator.serviceWorker.register('/relay.js')</script>"""
    task = start_task(f"Use {site.url} and {site.other_url}")
    task.call_tool("navigate", url=site.add_page("/", html))
    request, _ = click_and_answer(task, NO)
    assert request["risk"] == "change"
    task.call_tool("wait", seconds=0)
    assert not site.posts
    click_and_answer(task, YES)
    assert wait_until(lambda: site.posts) == [b"a=1"]


def test_question_names_the_record_and_step_stores_no_value(open_page, site, shared_app):
    task = open_page("""<form method=post action=/record><input type=hidden name=csrf_token value=s3cr3t>
        <input type=hidden name=customer value=Initech><input aria-label=Limit name=credit_limit>
        <button>Zork</button></form>""")
    task.act_on("Limit", "type", text="900")
    request, _ = click_and_answer(task, YES)
    assert request["text"].startswith(f"Save on 127.0.0.1:{site.port}: credit limit 900, customer Initech?")
    [write] = task.finish_task()["steps"][2]["writes"]
    assert (write["method"], write["url"], write["status"]) == ("POST", f"{site.url}/record", 200)
    assert write["fields"] == ["csrf_token", "customer", "credit_limit"]
    assert "s3cr3t" not in json.dumps(shared_app.get_task(task.id)) + request["text"]


def test_retries_of_a_denied_write_are_blocked_also_after_the_task(open_page, site):
    task = open_page(build_button(f"setInterval(() => {POST}.catch(() => fetch('/retried')), 100)"))
    _, output = click_and_answer(task, NO)
    assert "did not allow" in output + task.call_tool("wait", seconds=1)
    task.send_calls(call("finish", success=False, answer="Denied."))
    task.api.wait_for_status(task.id, "failed")
    site.hits.clear()
    wait_until(lambda: site.hits.count("/retried") >= 3)
    assert not site.posts


def test_one_click_with_several_writes_is_one_question(open_page, site):
    script = (
        f"{POST}; {POST}.then(() => fetch('/record', {{method: 'PATCH'}})).then(() => out.append('Saved'))"
    )
    assert "Saved" in click_and_answer(open_page(build_button(script)), YES)[1]
    assert len(site.posts) == 3


def test_grant_of_change_does_not_cover_a_delete(open_page, site):
    task = open_page(build_button(f"{POST}.then(() => fetch('/record', {{method: 'DELETE'}}))"))
    task.send_calls(call("click", ref=task.find_ref("Zork")))
    assert task.api.answer_request(task.id, approve=True, scope="task")["risk"] == "change"
    assert task.api.answer_request(task.id, approve=False)["risk"] == "delete"
    assert len(site.posts) == 1


TIMEOUTS = {
    "setTimeout": """const controller = new AbortController(); setTimeout(() => controller.abort(), 1000);
        fetch('/record', {method: 'POST', signal: controller.signal}).then(succeed, fail)""",
    "AbortSignal": "fetch('/record', "
    "{method: 'POST', signal: AbortSignal.timeout(1000)}).then(succeed, fail)",
    "xhr": """const request = new XMLHttpRequest(); request.open('POST', '/record'); request.timeout = 1000;
        request.onload = succeed; request.ontimeout = fail; request.send()""",
}


@pytest.mark.parametrize("script", TIMEOUTS.values(), ids=TIMEOUTS)
def test_page_timeout_does_not_expire_during_the_question(open_page, site, script):
    callbacks = "const succeed = () => out.append('Saved'), fail = () => out.append('Timed out');"
    task = open_page(build_button(callbacks + script))
    task.send_calls(call("click", ref=task.find_ref("Zork")))
    task.api.wait_for_status(task.id, "waiting")
    time.sleep(1.5)  # the user takes longer than the page's timeout
    task.api.answer_request(task.id, **YES)
    assert "Saved" in task.wait_for_output()
    assert len(site.posts) == 1


def test_redirect_that_repeats_the_write_is_one_question(open_page, site):
    site.add_page("/old", Response(status=307, headers={"Location": "/record"}))
    task = open_page(build_button("fetch('/old', {method: 'POST', body: 'a=1'})"))
    click_and_answer(task, YES)
    assert [write["status"] for write in task.finish_task()["steps"][1]["writes"]] == [200]


@pytest.mark.parametrize(
    ("response", "html", "expected"),
    [
        (
            Response('{"errors": {"email": ["Email is taken"]}}', 422, JSON),
            build_button(POST),
            "rejected: 422, Email is taken",
        ),
        (
            Response("<p class=error>Email is taken"),
            "<form method=post action=/record><button>Zork</button></form>",
            "rejected: 200, Email is taken",
        ),
    ],
    ids=["JSON", "page"],
)
def test_rejected_write_is_reported_and_finish_is_sent_back(open_page, site, response, html, expected):
    site.add_page("/record", response)
    task = open_page(html)
    assert expected in click_and_answer(task, YES)[1]
    task.call_tool("read")
    assert "did not accept" in task.call_tool("finish", success=True, answer="Saved.")


def test_autosave_asks_before_the_task_can_finish(open_page, site):
    save = "fetch('/record', {method: 'POST', body: 'note=' + this.value})"
    task = open_page(f"""<input aria-label=Note oninput="setTimeout(() => {save}, 2000)">""")
    task.act_on("Note", "type", text="Hello")
    request, output = task.call_and_answer("finish", NO, success=True, answer="Saved.")
    assert "note Hello" in request["text"] and "Not finished" in output and not site.posts


def test_page_that_polls_by_post_does_not_ask(open_page, site):
    poll = "fetch('/record', {method: 'POST', body: 'time=' + Date.now()})"
    task = open_page(
        f"{build_button('out.append(1)')}<script>{poll}; setInterval(() => {poll}, 100)</script>"
    )
    wait_until(lambda: site.posts)
    task.act_on("Zork")
    site.posts.clear()
    wait_until(lambda: len(site.posts) >= 2)
    assert task.finish_task()["status"] == "completed"


def test_socket_message_asks_and_a_heartbeat_does_not(open_page, site):
    messages = []
    with serve(lambda socket: messages.extend(socket), "127.0.0.1", 0) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        url = f"ws://127.0.0.1:{server.socket.getsockname()[1]}"
        task = open_page(f"""{build_button("socket.send(JSON.stringify({text: 'Hi'}))")}
            <script>const socket = new WebSocket('{url}');
            socket.onopen = () => setInterval(() => socket.send('ping'), 200)</script>""")
        wait_until(lambda: messages)
        request, _ = click_and_answer(task, NO)
        assert "text Hi" in request["text"] and set(messages) == {"ping"}
        click_and_answer(task, YES)
        wait_until(lambda: messages.count('{"text":"Hi"}') == 1)
        task.call_tool("navigate", url=site.add_page("/other", "Other"))


def test_confirm_dialog_and_its_write_are_one_question(open_page, site):
    script = "if (confirm('Sure?')) fetch('/record', {method: 'DELETE'})"
    request, _ = click_and_answer(open_page(build_button(script, "Delete")), YES, "Delete")
    assert (request["risk"], len(site.posts)) == ("delete", 1)


def test_command_link_asks_whatever_its_length(open_page, site):
    label = "Delete my account and all of its data for good"
    request, _ = click_and_answer(open_page(f"<a href=/record>{label}</a>"), NO, label)
    assert request["risk"] == "delete" and "/record" not in site.hits


def test_risky_label_that_sends_nothing_does_not_ask(open_page):
    assert "Sure" in open_page(build_button("out.append('Sure?')", "Delete")).act_on("Delete")


def test_autosave_that_races_with_an_accepted_submission_does_not_fail_the_step(open_page, site):
    draft_event = threading.Event()

    def save_page(handler):
        if handler.path.endswith("?draft"):
            draft_event.set()
            return Response('{"error": "A newer version exists"}', 400, {"Content-Type": "application/json"})
        draft_event.wait(30)
        return Response("<p>Published")

    site.add_page("/pages/7", save_page)
    task = open_page("""<form method=post action=/pages/7
        onsubmit="fetch('/pages/7?draft', {method: 'POST'})">
        <button>Zork</button></form>""")
    _, output = click_and_answer(task, YES)
    assert "Published" in output and task.api.get_task(task.id)["steps"][-1]["ok"]


def test_autosave_that_follows_the_accepted_form_does_not_fail_the_step(open_page, site):
    def serve_after(path):
        site.wait_for_request(path)
        return Response("Saved")

    replies = iter([Response("", 302, {"Location": "/done"}), Response("Slug in use", 400)])
    site.add_page("/pages", lambda handler: next(replies))
    site.add_page("/timer", lambda handler: serve_after("/done"))
    site.add_page("/done", lambda handler: serve_after("/autosaved"))
    task = open_page("""<form method=post action=/pages onsubmit="autosave()"><button>Save</button></form>
        <script>async function autosave() {
            await fetch('/timer')
            await fetch('/pages', {method: 'POST', body: 'draft=1'})
            fetch('/autosaved')
        }</script>""")
    task.approves_changes = True
    output = task.act_on("Save")
    assert len(site.posts) == 2 and "Saved" in output and "rejected" not in output
