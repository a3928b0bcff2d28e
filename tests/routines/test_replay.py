"""Saving a browser task as a routine, and replaying it without a model."""

import asyncio
import json
import tomllib

import pytest

from tests.support.model import call
from tests.support.routines import find_ref_in_row
from tests.support.servers import Response

LOG = "<script>const log = (what) => fetch('/log', {method: 'POST', body: what})</script>"
FORM = f"""{LOG}<h1>Guests</h1><div>
    <p><label>Name <input id=who></label><p><label>Seats <input id=seats></label>
    <p><label>Meal <select id=meal><option>Fish<option>Soup<option>Soup of the day</select></label>
    <p><label><input type=checkbox id=late> Arrives late</label>
    <p><button onclick="log([who.value, seats.value, meal.value, late.checked]);
        said.textContent = `Added ${{who.value}} as guest ${{Date.now() % 9000 + 1000}}`">Add guest</button>
    </div><p id=said>"""


def build_table(*rows):
    body = "".join(
        f"<tr><td>{name}<td>{agent}<td>{owes}<td><button onclick=\"log('{name}');"
        f"said.textContent = 'Reminded {name}'\">Remind</button>"
        for name, agent, owes in rows
    )
    return f"{LOG}<table><tr><th>Customer<th>Agent<th>Owes<th>{body}</table><p id=said>"


def drain_posts(site):
    posts, site.posts[:] = [post.decode() for post in site.posts], []
    return posts


def add_guest(driver):
    driver.act_on("Name", "type", text="Ada Lovelace")
    assert "no element" in driver.call_tool("click", ref=999)
    driver.act_on("Seats", "type", text="2")
    driver.act_on("Meal", "select", option="Soup")
    driver.act_on("Arrives late")
    driver.act_on("Add guest")
    return "I added Ada Lovelace."


@pytest.fixture
def guest_routine(save_routine, site):
    site.add_page("/", FORM)
    routine = save_routine("add Ada Lovelace with two seats and soup; she comes late", add_guest)
    drain_posts(site)
    return routine


def test_form_is_filled_in_with_other_values_and_no_model(app, site, guest_routine):
    routine = tomllib.loads(guest_routine.text)
    assert [step["do"] for step in routine["steps"]] == [
        "navigate",
        "type",
        "type",
        "select",
        "click",
        "click",
    ]
    assert routine["request"].endswith(
        "add {name} with two seats and {meal}; she comes late (but with seats {seats})"
    )
    app.model.models = {}
    assert "Added Zoë {x} O'Neil as guest" in guest_routine.replay_for_result(
        name="Zoë {x} O'Neil", seats=11, meal="fish"
    )
    site.add_page("/", FORM.replace("id=late", "id=late checked"))
    guest_routine.replay_for_result()
    assert drain_posts(site) == ["Zoë {x} O'Neil,11,Fish,true", "Ada Lovelace,2,Soup,true"]
    assert not app.model.requests


def test_failed_postcondition_stops_the_replay(site, guest_routine):
    assert (
        "step 4 of 6" in (error := guest_routine.replay_for_error(meal="ish"))
        and "None of its options" in error
    )
    site.add_page("/", FORM.replace("id=who", "id=who maxlength=3"))
    assert 'should hold "Ada Lovelace", but holds "Ada"' in guest_routine.replay_for_error()
    assert not drain_posts(site)
    site.add_page("/", FORM.replace("`Added", "`No room for"))
    assert "step 6 of 6" in (error := guest_routine.replay_for_error()) and "No room for Ada" in error


def test_slow_or_covered_page_is_waited_for(site, guest_routine):
    late = f"<div id=all hidden>{FORM}</div><script>setTimeout(() => all.hidden = false, 900)</script>"
    cover = """<div id=cover style="position:fixed;inset:0;background:#fff8"></div>
        <script>setTimeout(() => cover.remove(), 900)</script>"""
    for page in (late, FORM + cover):
        site.add_page("/", page)
        guest_routine.replay_for_result()
        assert drain_posts(site) == ["Ada Lovelace,2,Soup,true"]


def test_parameter_selects_only_an_exact_unique_row(save_routine, site):
    site.add_page("/", build_table(("Acme", "Kim", 5), ("Globex", "Lee", 7), ("Initech", "Kim", 9)))
    routine = save_routine(
        "remind Globex", lambda p: p.call_tool("click", ref=find_ref_in_row(p, "Globex", "Remind")) and None
    )
    site.add_page(
        "/", build_table(("Initech Labs", "Kim", 1), ("Hooli", "Initech", 2), ("Initech", "Lee", 3))
    )
    routine.replay_for_result(customer="Initech")
    assert drain_posts(site) == ["Globex", "Initech"]
    site.add_page("/", build_table(("Globex Labs", "Kim", 1), ("Hooli", "Globex", 2)))
    assert (
        'in the row of "Globex". No button of that name is in the right place' in routine.replay_for_error()
    )
    site.add_page("/", build_table(("Globex", "Kim", 1), ("Globex", "Lee", 2)))
    assert "2 elements fit equally well" in routine.replay_for_error()
    assert not drain_posts(site)


def test_page_values_are_read_on_each_replay(app, save_routine, site):
    def perform_task(driver):
        driver.call_tool("navigate", url=f"{site.url}/form")
        driver.act_on("Note", "type", text="Code K-4711 is for Ada")
        driver.act_on("Keep")
        return "The balance is $1,200.50."

    def serve_pages(code, balance):
        site.add_page("/", f"<p>Visits: 3<p>Today's code: {code}")
        click = f"log(note.value); said.textContent = 'Balance: ${balance}'"
        site.add_page(
            "/form",
            f'{LOG}<label>Note <input id=note></label><button onclick="{click}">Keep</button><p id=said>',
        )

    serve_pages("K-4711", "1,200.50")
    routine = save_routine("copy the code into a note for Ada, and tell me the balance", perform_task)
    assert "4711" not in routine.text and "1,200" not in routine.text
    serve_pages("Z-9", "17.00")
    assert routine.replay_for_result(note="Bob") == "The balance is $17.00."
    assert drain_posts(site)[1:] == ["Code Z-9 is for Bob"] and not app.model.requests
    site.add_page("/", "<p>Today's code: A-1<p>Today's code: A-2")
    assert "2 values fit equally well" in routine.replay_for_error()


def test_cell_is_found_by_its_row_and_column(save_routine, site):
    site.add_page("/", build_table(("Acme", "Kim", 50), ("Globex", "Lee", 70)))
    routine = save_routine("what does Globex owe?", lambda _: "Globex owes 70.")
    site.add_page("/", build_table(("Globex", "Lee", 71), ("Hooli", "Kim", 3), ("Acme", "Lee", 52)))
    assert (routine.replay_for_result(), routine.replay_for_result(customer="Acme")) == (
        "Globex owes 71.",
        "Acme owes 52.",
    )


@pytest.mark.parametrize(
    "question, answer",
    [
        ("who owes the most?", "Globex, with 70."),
        ("how many customers are there?", "There are 2."),
        ("does Acme owe more than 40?", "Yes, 50."),
    ],
)
def test_inferred_answer_takes_one_model_request_on_the_current_page(
    app, save_routine, site, question, answer
):
    site.add_page("/", build_table(("Acme", "Kim", 50), ("Globex", "Lee", 70)))
    routine = save_routine(question, lambda _: answer)
    site.add_page("/", build_table(("Acme", "Kim", 5), ("Globex", "Lee", 7), ("Hooli", "Kim", 99)))
    app.model.chat = lambda request: f"Seen: {request.text.splitlines()[-2]}"
    assert routine.replay_for_result().startswith("Seen: | Hooli | Kim | 99")
    assert [question in request.text for request in app.model.requests] == [True]
    app.model.models = {}
    assert (
        "needs a model" in (result := routine.replay_for_result())
        and "Hooli" in result
        and answer not in result
    )


def test_choice_or_sum_computed_by_the_model_is_never_replayed(app, save_routine, site):
    def perform_task(driver):
        driver.act_on("Total", "type", text="120")
        driver.call_tool("click", ref=find_ref_in_row(driver, "Globex", "Remind"))

    site.add_page(
        "/", build_table(("Acme", "Kim", 50), ("Globex", "Lee", 70)) + "<p><label>Total <input></label>"
    )
    routine = save_routine("enter the total and remind the customer with the highest debt", perform_task)
    assert [step["do"] for step in tomllib.loads(routine.text)["steps"]] == ["navigate", "model", "model"]
    app.model.models = {}
    assert "step 2 of 3" in (error := routine.replay_for_error()) and "needs a model" in error


def test_secret_stays_a_placeholder_and_a_remembered_login_is_skipped(app, save_routine, site):
    def perform_task(driver):
        driver.act_on("User", "type", text="ada")
        driver.act_on("Password", "type", text="{{secret:shop}}")
        driver.act_on("Log in")
        driver.act_on("Water the plants")

    def redirect_index(_):
        return Response("", 302, {"Location": "/home" if is_logged_in else "/login"})

    is_logged_in = False
    asyncio.run_coroutine_threadsafe(
        app.runtime.dependencies.secrets.add_site_secret("shop", site.url, "tr0ub4dor"),
        app.runtime.agent.loop,
    ).result()
    site.add_page("/", redirect_index)
    site.add_page(
        "/login",
        """<form method=post action=/home><label>User <input name=u></label>
        <label>Password <input type=password name=p></label><button>Log in</button></form>""",
    )
    site.add_page(
        "/home", f"{LOG}<button onclick=\"log('water'); this.after('Watered')\">Water the plants</button>"
    )
    routine = save_routine("log in as ada and water the plants", perform_task)
    assert "{{secret:shop}}" in routine.text and "tr0ub4dor" not in routine.text
    assert "tr0ub4dor" not in json.dumps(routine.run_replay())
    is_logged_in = True
    routine.replay_for_result()
    assert drain_posts(site) == ["u=ada&p=tr0ub4dor", "water"] * 2 + ["water"]


def test_url_parameter_is_encoded_and_download_is_awaited(save_routine, site):
    def perform_task(driver):
        driver.call_tool("navigate", url=f"{site.url}/find?q=green+tea&page=1")
        driver.act_on("Price list")

    site.add_page("/", "Shop")
    site.add_page("/find", "<a href=/list>Price list</a>")
    site.add_page("/list", Response("1", headers={"Content-Disposition": "attachment; filename=list.csv"}))
    routine = save_routine("download the prices of green tea", perform_task)
    assert "Downloaded: " in routine.replay_for_result(query="a&b #1")
    assert "/find?q=a%26b%20%231&page=1" in site.hits


def test_question_is_asked_again(app, save_routine, site):
    def perform_task(driver):
        driver.call_and_answer("ask_user", {"text": "Grace"}, question="Who is coming?")
        driver.act_on("Name", "type", text="Grace")
        driver.act_on("Add guest")

    site.add_page("/", FORM)
    task_id = save_routine("add my guest", perform_task).start_replay()
    assert app.answer_request(task_id, text="Alan")["text"] == "Who is coming?"
    app.wait_for_status(task_id, "completed")
    assert drain_posts(site)[-1].startswith("Alan,")


def test_approvals_are_asked_unless_granted_for_that_step(app, save_routine, site, import_routine):
    def perform_task(driver):
        driver.send_calls(call("click", ref=driver.find_ref("Delete drafts")))
        assert app.answer_request(driver.id, approve=True)["risk"] == "delete"
        driver.wait_for_output()

    click = "if (confirm('Sure?')) { log('deleted'); this.after('Drafts deleted') }"
    site.add_page("/", f'{LOG}<button onclick="{click}">Delete drafts</button>')
    routine = save_routine("delete the drafts", perform_task)
    assert tomllib.loads(routine.text)["steps"][1]["asks"] == ["delete", "confirm"]
    app.answer_request(task_id := routine.start_replay(), approve=False)
    assert "step 2 of 2" in app.wait_for_status(task_id, "failed")["error"] and not app.model.requests
    app.post(f"agent/routines/{routine.name}/steps/2/approval", approved=True)
    assert routine.replay_for_result() == "Done.\nDrafts deleted"
    assert drain_posts(site) == ["deleted"] * 2
    copy = import_routine(app.get(f"agent/routines/{routine.name}/text")["text"])
    task_id = copy.start_replay()
    assert "on this computer" in app.answer_request(task_id, approve=True)["text"]
    assert app.answer_request(task_id, approve=False)["risk"] == "delete"
    app.wait_for_status(task_id, "failed")
    assert not drain_posts(site)


def test_disabling_the_channel_cancels_the_replay(app, site, guest_routine):
    site.add_page("/", "<p>Nothing yet")
    task_id = guest_routine.start_replay()
    app.wait_for_status(task_id, "running")
    app.set_channel_switch(False)
    try:
        app.wait_for_status(task_id, "cancelled")
        assert "off" in app.post_expecting_error(f"agent/routines/{guest_routine.name}/run", 409)
    finally:
        app.enable_browser()
