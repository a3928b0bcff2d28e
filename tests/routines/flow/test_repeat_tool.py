"""A model does one item, and hands the others to a loop."""

import pytest

from tests.support import routines
from tests.support.tickets import TicketSite, start_comment_loop


@pytest.fixture
def tickets():
    with TicketSite(["Waiting", "Open", "Waiting", "Open", "Waiting"]) as site:
        yield site


def test_one_approval_covers_the_loop_and_the_task_is_kept_with_it(app, tickets):
    task_id = start_comment_loop(app, app.model, tickets)
    request = app.answer_request(task_id, approve=True)
    assert '2 more items: "103", "105"?' in request["text"] and request["scopes"] == ["once"]
    task = app.wait_for_status(task_id, "completed")
    assert tickets.comments == [(number, "Any news?") for number in (101, 103, 105)]
    assert task["usage"]["requests"] == 6

    steps = app.post("agent/routines", task_id=task_id, name="Chase")["steps"]
    app.post(f"agent/routines/Chase/steps/{len(steps)}/approval", approved=True)
    assert '{ value = "{comment}", fields = ["text"] }' in routines.read_routine_text(app, "Chase")
    app.model.reset()
    tickets.comments, tickets.statuses = [], {207: "Open", 208: "Waiting"}
    task = routines.replay_routine(app, "Chase", comment="Still waiting")
    assert tickets.comments == [(208, "Still waiting")], task["error"]
    assert not app.model.requests


def test_denied_loop_changes_nothing(app, tickets):
    task_id = start_comment_loop(app, app.model, tickets)
    app.answer_request(task_id, approve=False)
    task = app.wait_for_status(task_id)
    assert [step["status"] for step in task["steps"] if step["tool"] == "repeat_steps"] == ["denied"]
    assert tickets.commented_numbers == [101]
