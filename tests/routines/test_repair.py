"""Model fallback and repair after a failed step, and routine selection in chat."""

import tomllib

import pytest

from tests.support.app import wait_until
from tests.support.model import call, finish
from tests.support.routines import set_step_timeout

PAGE = """<script>const log = (what) => fetch('/log', {method: 'POST', body: what})</script>
    <p><button onclick="log('opened'); this.after('Ticket opened')">Open a ticket</button>
    <div><label>Subject <input id=subject></label>
    <button onclick="log(subject.value); said.textContent = 'Stored ' + subject.value">Store</button></div>
    <p id=said>"""


@pytest.fixture
def ticket_routine(save_routine, site):
    def perform_task(driver):
        driver.act_on("Open a ticket")
        driver.act_on("Subject", "type", text="Broken lamp")
        driver.act_on("Store")

    site.add_page("/", PAGE)
    routine = save_routine("open a ticket about Broken lamp", perform_task)
    site.posts.clear()
    return routine


def build_script(*replies):
    return lambda request: (
        replies[request.reply_count](request) if request.reply_count < len(replies) else finish("Mended.")
    )


def test_model_resumes_at_the_failed_step_and_repaired_routine_needs_no_model(app, site, ticket_routine):
    set_step_timeout(app, ticket_routine.name, 1)
    before = ticket_routine.text
    site.add_page("/", PAGE.replace("Subject", "Topic"))
    app.model.step = build_script(
        lambda request: [call("click", ref=request.find_ref("Open a ticket"))],
        lambda request: [call("type", ref=request.find_ref("Topic"), text="Cold tea")],
        lambda request: [call("click", ref=request.find_ref("Store"))],
    )
    task_id = ticket_routine.start_replay(subject="Cold tea")
    assert app.answer_request(task_id, approve=True)["risk"] == "change"
    task = app.wait_for_status(task_id)
    assert task["mended"] and task["result"].startswith("Mended.\nStep 3 no longer fitted"), task
    completed_steps, remaining_steps = (
        app.model.requests[0].task.split("never to be done again")[1].split("as a guide")
    )
    assert (
        "Open a ticket" in completed_steps
        and 'Type "Cold tea"' in remaining_steps
        and "Open a ticket" not in remaining_steps
    )
    assert site.posts == [b"opened", b"Cold tea"] and ticket_routine.text == before

    app.post(f"agent/routines/{ticket_routine.name}/mended")
    app.model.reset()
    set_step_timeout(app, ticket_routine.name, 15)
    assert ticket_routine.replay_for_result(subject="Wet floor") == "Done.\nStored Wet floor"
    assert site.posts[2:] == [b"opened", b"Wet floor"] and not app.model.requests


def test_repair_updates_the_postcondition_of_an_executed_step(app, site, ticket_routine):
    set_step_timeout(app, ticket_routine.name, 1)
    site.add_page("/", PAGE.replace("'Stored '", "'Noted: '"))
    app.model.step = build_script()
    assert ticket_routine.run_replay()["mended"]
    assert "It may have counted all the same" in app.model.requests[0].task
    app.post(f"agent/routines/{ticket_routine.name}/mended")
    assert tomllib.loads(ticket_routine.text)["steps"][3]["expect"] == {"shows": ["Noted: {subject}"]}
    assert site.posts == [b"opened", b"Broken lamp"]


def test_repair_that_ignores_a_parameter_is_not_offered_and_no_model_stops_replay(app, site, ticket_routine):
    set_step_timeout(app, ticket_routine.name, 1)
    site.add_page("/", PAGE.replace("Subject", "Topic"))
    app.model.step = build_script(lambda request: [call("click", ref=request.find_ref("Store"))])
    app.answer_request(task_id := ticket_routine.start_replay(), approve=True)
    assert not app.wait_for_status(task_id, "completed")["mended"]
    app.model.models = {}
    error = ticket_routine.run_replay()["error"]
    assert error.startswith('It stopped at step 3 of 4: Type "Broken lamp" into the textbox "Subject".')


def test_chat_offers_the_routines_that_match_and_fills_their_parameters(app, site, ticket_routine):
    for number in range(40):
        text = ticket_routine.text.replace("open a ticket about", f"water plant {number} with")
        app.post("agent/routines/import", text=text, name=f"Garden {number}")

    def select_routine(request):
        [first] = (
            name for name in request.tools if name == f"routine-{ticket_routine.name.replace(' ', '_')}"
        )
        task_call = call("start_task", task="The same", channels=["browser_use"])
        return [call(first, subject=request.newest_turn.split('"')[1]), task_call]

    app.model.assessment = select_routine
    app.send_message('I need a ticket about "No milk"')
    assert wait_until(lambda: app.list_messages()[2:]) == ["Done.\nStored No milk"]
    assert len(app.model.list_requests("assessment")[0].tools) < 20 and not app.model.list_requests("step")
    assert site.posts == [b"opened", b"No milk"]
