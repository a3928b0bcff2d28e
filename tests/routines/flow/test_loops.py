"""Loops, conditions and calls in the browser. The site's own records show what was written."""

import threading

import pytest

from tests.support import routines
from tests.support.app import launch_runtime
from tests.support.model import call, finish
from tests.support.servers import Response
from tests.support.tickets import TicketSite

HEADER = 'version = 2\nchannel = "browser_use"\n'
LOOP = """
[[steps]]
do = "navigate"
url = "URL/"
[[steps]]
do = "for_each"
into = "ticket"
on = { role = "link", name = "#{ticket}", row = ["Waiting"] }
[[steps.steps]]
do = "click"
on = { role = "link", name = "#{ticket}" }
"""
COMMENT = """
[[steps.steps]]
do = "type"
on = { role = "textbox", name = "Comment" }
text = "Any news on {ticket}?"
[[steps.steps]]
do = "click"
on = { role = "button", name = "Add comment" }
expect.shows = ["Comment added"]
"""
READ_COST = '[[steps.steps]]\ndo = "read"\ninto = "cost"\nat.line = "Cost: {cost}"\n'
SUM_COSTS = '[[steps]]\ndo = "compute"\ninto = "total"\nsum = ["{cost}"]\nformat = "1,234.50"\n'


@pytest.fixture
def tickets():
    with TicketSite(["Waiting", "Open", "Waiting", "Waiting", "Waiting", "Open", "Waiting"]) as site:
        yield site


def write_routine(api, name, text, site):
    """Store a routine that is trusted, as a kept one is, and approve the step that sends a comment."""
    routine = api.post("agent/routines/import", text=HEADER + text.replace("URL", site.url), name=name)
    notes_path = routines.get_routine_path(api, name).parent / ".notes" / f"{name}.json"
    notes_path.write_text(f'{{"named": ["{site.url}"]}}')
    for step in routine["steps"]:
        if "Add comment" in step["summary"]:
            api.post(f"agent/routines/{name}/steps/{step['number']}/approval", approved=True)
    return name


@pytest.fixture
def add_routine(app, tickets, request):
    return lambda text, suffix="": write_routine(app, request.node.name[:60] + suffix, text, tickets)


def run_routine(api, name, **options):
    task = api.post(f"agent/routines/{name}/run", **{"heal": False} | options)
    task = api.wait_for_status(task["id"], "waiting", "completed", "failed", timeout=90)
    assert not task["request"], task["request"]["text"]
    return task


def get_statuses(task):
    return {item["key"]: item["status"] for item in task["items"]}


def test_items_that_vanish_and_shift_between_pages_are_each_done_once(app, tickets, add_routine):
    def remove_tickets(number):
        del tickets.statuses[number]
        tickets.statuses.pop(105, None)  # as if another user had closed it

    del tickets.statuses[103], tickets.statuses[104]
    tickets.page_size, tickets.on_comment = 2, remove_tickets
    name = add_routine(f'outputs = ["total", "ticket"]{LOOP}{READ_COST}{COMMENT}{SUM_COSTS}')
    task = run_routine(app, name)
    assert task["result"] == "Done.\nFor each ticket: 2 done, 1 skipped.", task["error"]
    assert tickets.comments == [(number, f"Any news on {number}?") for number in (101, 107)]
    assert task["outputs"] == {"total": "8,000.50", "ticket": "101\n107"}
    assert not app.model.requests


def test_unfinished_run_is_continued_and_a_finished_one_is_not(app, tickets, add_routine):
    tickets.statuses = {101: "Waiting", 102: "Waiting"}
    tickets.on_comment = lambda number: Response("Locked", 422) if number == 101 else None
    name = add_routine(f'patience = 2\noutputs = ["total"]{LOOP}{READ_COST}{COMMENT}{SUM_COSTS}')
    task = run_routine(app, name)
    assert get_statuses(task) == {"101": "failed", "102": "done"}
    assert task["error"].startswith("It stopped at step 2 of 7") and "step 6 of 7" in task["error"]

    tickets.on_comment, tickets.statuses[102] = lambda number: None, "Closed"
    task = run_routine(app, name)
    assert task["outputs"] == {"total": "3,000.50"}, task["error"]
    assert tickets.commented_numbers == [102, 101]

    run_routine(app, name)
    assert tickets.commented_numbers == [102, 101, 101]


def test_item_in_flight_when_the_app_ends_is_not_repeated(tmp_path, model, tickets):
    is_received, is_released = threading.Event(), threading.Event()

    def hold_first_comment(number):
        if number == 101:
            is_received.set()
            is_released.wait(60)

    tickets.statuses, tickets.on_comment = dict.fromkeys((101, 102), "Waiting"), hold_first_comment
    with launch_runtime(tmp_path, model) as api:
        api.enable_browser()
        routines.start_replay(api, write_routine(api, "Chase", LOOP + COMMENT, tickets))
        assert is_received.wait(60)
    is_released.set()
    with launch_runtime(tmp_path, model) as api:
        api.enable_browser()
        task = run_routine(api, "Chase")
    assert get_statuses(task) == {"101": "unsure", "102": "done"}
    assert task["status"] == "failed" and sorted(tickets.commented_numbers) == [101, 102]


def test_conditions_skip_items_and_a_called_routine_has_outputs(app, tickets, add_routine):
    callee = add_routine(
        f"""outputs = ["cost"]
        parameters.ticket = {{}}
        [[steps]]
        do = "navigate"
        url = "URL/ticket?id={{ticket}}"
        {(READ_COST + COMMENT).replace("steps.steps", "steps")}""",
        " callee",
    )
    name = add_routine(
        f"""outputs = ["cost"]
        [[steps]]
        do = "navigate"
        url = "URL/"
        [[steps]]
        do = "for_each"
        into = "ticket"
        at = {{ column = "Ticket", line = "#{{ticket}}" }}
        [[steps.steps]]
        do = "skip"
        when = {{ value = "{{ticket}}", greater_than = 104 }}
        text = "It is too new."
        [[steps.steps]]
        do = "if"
        when.on = {{ role = "link", name = "#{{ticket}}", row = ["Open"] }}
        steps = [{{ do = "run", name = "{callee}", arguments.ticket = "{{ticket}}", outputs = ["cost"] }}]
        otherwise = [{{ do = "skip", when = {{ text = "Closed", negate = true }} }}]"""
    )
    task = run_routine(app, name)
    assert task["result"] == "Done.\nFor each ticket: 1 done, 6 skipped.", task["error"]
    assert (tickets.commented_numbers, task["outputs"]) == ([102], {"cost": "$2,000.25"})
    assert task["items"][-1]["message"] == "It is too new."


def test_list_that_reveals_further_items_asks_before_it_continues(app, tickets, add_routine):
    tickets.statuses, tickets.page_size, tickets.has_pager = dict.fromkeys((101, 102), "Waiting"), 1, False
    tickets.on_comment = lambda number: tickets.statuses.__delitem__(number)
    task_id = routines.start_replay(app, add_routine(LOOP + COMMENT))
    assert '1 more items: "102"' in app.answer_request(task_id, approve=True)["text"]
    app.wait_for_status(task_id, "completed")
    assert tickets.commented_numbers == [101, 102]


def test_row_with_several_matching_links_is_one_item(app, tickets, add_routine):
    cards = (
        f"<div class=card><a class=title href=#>{title}</a> <a class=count href=#>{count}</a>"
        "<p>Waiting</p></div>"
        for title, count in [("Printer jam", 1), ("VPN drops", 4), ("New laptop", 1)]
    )
    tickets.add_page("/", f"<main>{''.join(cards)}</main>")
    task = run_routine(app, add_routine(LOOP.replace("#{ticket}", "{ticket}")))
    assert list(get_statuses(task)) == ["Printer jam", "VPN drops", "New laptop"], task["error"]


def test_dry_run_and_limit_send_nothing(app, tickets, add_routine):
    task = run_routine(app, name := add_routine(LOOP + COMMENT), dry_run=True)
    assert "Any news on 101?" in task["result"], task["error"]
    assert set(get_statuses(task).values()) == {"waiting"}
    path = routines.get_routine_path(app, name)
    path.write_text(path.read_text().replace('into = "ticket"', 'into = "ticket"\nlimit = 4'))
    assert "more than 4 matching items" in run_routine(app, name)["error"]
    assert not tickets.posts


def test_repair_of_one_item_serves_the_next(app, tickets, add_routine):
    tickets.statuses = dict.fromkeys((101, 102), "Waiting")
    name = add_routine(f"patience = 2{LOOP}{COMMENT.replace('Add comment', 'Post')}")
    app.model.step = lambda request: (
        finish() if request.reply_count else [call("click", ref=request.find_ref("Add comment"))]
    )
    task_id = routines.start_replay(app, name)
    assert app.answer_request(task_id, approve=True, scope="task")["risk"] == "send"
    assert "remaining items" in app.answer_request(task_id, approve=True)["text"]
    assert app.wait_for_status(task_id, "completed")["mended"]
    assert tickets.commented_numbers == [101, 102]
    assert len(app.model.list_requests("step")) == 2
