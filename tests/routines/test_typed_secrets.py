"""Values typed into password and card fields, in a real browser."""

import asyncio
import json
import logging
import tomllib
from functools import partial

import pytest

from app.store.redaction import MASK
from tests.routines.test_recorder import recording_app, start_recording  # noqa: F401
from tests.support import routines
from tests.support.app import ScriptedTaskDriver, wait_until
from tests.support.model import call
from tests.support.servers import Site

LOGIN_FORM = """<form method=post action=/in><label>User <input name=u></label>
    <label>Password <input type=password name=p></label><button>Log in</button></form>"""
CARD_FORM = """<form action=/saved><label>Holder <input name=h></label><label>Seats <input name=s></label>
    <label>Card number <input name=n {}></label><label>Security code <input name=c {}></label>
    <button>Next</button></form>"""
CARD, GROUPED_CARD = "4242424242424242", "4242 4242 4242 4242"


def find_files_containing(app, *values):
    paths = [
        path for path in app.home.data_directory.rglob("*") if path.is_file() and "browser" not in path.parts
    ]
    return [path.name for path in paths if any(value.encode() in path.read_bytes() for value in values)]


def run_on_agent_loop(app, coroutine):
    return asyncio.run_coroutine_threadsafe(coroutine, app.runtime.agent.loop).result()


def export_training_data(app):
    response = app.http.get("/api/agent/export", params={"outcome": "any"})
    assert response.status_code == 200, response.text
    return response.text


def test_typed_password_is_erased_everywhere_and_run_again_asks_for_it(app, site):
    password, memory = "Zw13back&Tee", app.runtime.dependencies.builtin_servers.memory
    site.add_page("/", LOGIN_FORM)
    site.add_page("/in", f"Welcome. You sent {password}")
    instruction = f"log in at {site.url} as ada with {password}"
    run_on_agent_loop(app, memory.store_fact(f"The login is {password}"))
    logging.getLogger("app.sample").warning("A server said %s", password)

    def log_in(driver):
        driver.call_tool("navigate", url=site.url)
        driver.act_on("Password", "type", text=password, enter=True)

    def send_request(conversation):
        app.send_message(f"Please {instruction}", conversation)
        return app.get("agent/tasks")["tasks"][0]["id"]

    for conversation in ("first", "repeated"):
        driver = ScriptedTaskDriver(app, app.model, instruction, partial(send_request, conversation))
        log_in(driver)
        task = driver.finish_task(f"Logged in with {password}.")
        assert task["result"] == f"Logged in with {MASK}."
        wait_until(partial(app.list_messages, conversation, "result"))
        assert app.list_messages(conversation, "user") == [f"Please {instruction}".replace(password, MASK)]
        assert not find_files_containing(app, "w13back")
        assert "w13back" not in json.dumps(task) + export_training_data(app)
        app.model.reset()

    masked = instruction.replace(password, MASK)
    driver = ScriptedTaskDriver(
        app,
        app.model,
        masked,
        lambda: run_on_agent_loop(app, app.runtime.automation.rerun_task(task["id"])).id,
    )
    driver.call_tool("navigate", url=site.url)
    assert "Ask the user" in driver.act_on("Password", "type", text=MASK, enter=True)
    assert "Ask the user" in driver.call_tool("navigate", url=f"{site.url}/in?p={MASK}")
    assert password in driver.call_and_answer("ask_user", {"text": password}, question="Which password?")[1]
    log_in(driver)
    assert driver.finish_task()["status"] == "completed"
    assert site.posts == [b"u=&p=Zw13back%26Tee"] * 3
    assert not find_files_containing(app, "w13back")


@pytest.mark.parametrize("attributes", [("", ""), ("autocomplete=cc-number", "autocomplete=cc-csc")])
def test_card_details_are_in_no_task_or_routine(app, site, attributes):
    site.add_page("/", CARD_FORM.format(*attributes))
    site.add_page("/saved", f"<p>Saved card {GROUPED_CARD}<p>Thank you")
    instruction = f"On {site.url} save card {GROUPED_CARD}, code 737, for Ada Lovelace"
    driver = ScriptedTaskDriver(app, app.model, instruction)
    driver.call_tool("navigate", url=site.url)
    for label, text in (("Holder", "Ada Lovelace"), ("Card number", CARD), ("Security code", "737")):
        driver.act_on(label, "type", text=text)
    driver.send_calls(call("click", ref=driver.find_ref("Next")))
    if attributes[0]:
        app.answer_request(driver.id, approve=True)
    driver.wait_for_output()
    task = driver.finish_task()
    assert f"/saved?h=Ada+Lovelace&s=&n={CARD}&c=737" in site.hits
    assert task["instruction"] == f"On {site.url} save card {MASK}, code {MASK}, for Ada Lovelace"
    app.post("agent/routines", task_id=task["id"], name=(name := f"Card {task['id']}"))
    routine = tomllib.loads(routines.read_routine_text(app, name))
    assert list(routine["parameters"]) == ["holder"]
    assert [step["do"] for step in routine["steps"]] == [
        "navigate",
        "type",
        "hand_over",
        "hand_over",
        "click",
    ]
    assert MASK not in str(routine) and not any(step.get("optional") for step in routine["steps"])
    assert not find_files_containing(app, CARD, GROUPED_CARD, "code 737", "c=737", '"737"', '"737\\"')


def test_typed_pin_leaves_the_same_number_on_another_site_unchanged(app, site):
    with Site() as other_site:
        driver = ScriptedTaskDriver(
            app, app.model, f"Unlock {site.url} with 5930, then read {other_site.url}"
        )
        driver.call_tool("navigate", url=site.add_page("/", LOGIN_FORM))
        driver.act_on("Password", "type", text="5930")
        driver.call_tool("navigate", url=other_site.add_page("/", "Invoice 5930"))
        task = driver.finish_task("It is invoice 5930.")
    assert task["instruction"].startswith(f"Unlock {site.url} with {MASK},")
    assert task["result"] == "It is invoice 5930." and "Invoice 5930" in task["steps"][2]["output"]
    assert not find_files_containing(app, "with 5930")


def test_pin_from_an_earlier_chat_message_is_erased(app, site):
    def send_request():
        app.send_message("The number to use is 6041", "pin")
        app.send_message(f"Please unlock {site.url}", "pin")
        return app.get("agent/tasks")["tasks"][0]["id"]

    app.send_message("Remind me what invoice 6041 was", "unrelated")
    driver = ScriptedTaskDriver(app, app.model, f"unlock {site.url}", send_request)
    driver.call_tool("navigate", url=site.add_page("/", LOGIN_FORM))
    driver.act_on("Password", "type", text="6041")
    driver.finish_task()
    assert app.list_messages("pin", "user")[0] == f"The number to use is {MASK}"
    assert app.list_messages("unrelated", "user") == ["Remind me what invoice 6041 was"]
    assert not find_files_containing(app, "use is 6041")


def test_saved_secrets_are_redacted_by_format_and_site(app, site):
    secrets, iban = app.runtime.dependencies.secrets, "DE89 3704 0044 0532 0130 00"
    run_on_agent_loop(app, secrets.add_site_secret("pin", site.url, "4821"))
    run_on_agent_loop(app, secrets.add_site_secret("iban", site.url, iban.replace(" ", "")))
    page = f"<p>Invoice 74821<p>Number 4821<p>{iban.replace(' ', '&nbsp;')}"
    with Site() as other_site:
        driver = ScriptedTaskDriver(app, app.model, f"Read {site.url} and {other_site.url}")
        view = driver.call_tool("navigate", url=site.add_page("/", page))
        assert "Invoice 74821\nNumber {{secret:pin}}\n{{secret:iban}}" in view
        view = driver.call_tool("navigate", url=other_site.add_page("/4821", page))
        assert "/4821" in view and "Invoice 74821\nNumber 4821\n{{secret:iban}}" in view
        assert driver.finish_task("Number 4821")["result"] == "Number 4821"
    assert not find_files_containing(app, "0532 0130", "0532\xa00130")


def test_card_details_in_a_demonstration_are_not_in_the_routine(recording_app, start_recording, site):  # noqa: F811
    site.add_page("/saved", f"<p>Saved card {GROUPED_CARD}<p>Thank you")
    task_id, tab = start_recording("Save card", site.add_page("/", CARD_FORM.format("", "")))
    for label, text in (("Holder", "Ada"), ("Card number", CARD), ("Security code", "737")):
        tab.get_by_label(label).click()
        tab.keyboard.type(text)
    tab.get_by_text("Next").click()
    tab.get_by_text("Thank you").wait_for()
    recording_app.answer_request(task_id, approve=True)
    recording_app.wait_for_status(task_id, "completed")
    assert list(tomllib.loads(routines.read_routine_text(recording_app, "Save card"))["parameters"]) == [
        "holder"
    ]
    assert not find_files_containing(recording_app, CARD, GROUPED_CARD, "c=737", '"737"', '"737\\"')


def test_card_number_typed_in_groups_is_erased_from_the_instruction(app, site):
    fields = "".join(f"<input name=cardnumber{index} aria-label=Group{index}>" for index in range(4))
    driver = ScriptedTaskDriver(app, app.model, f"Enter 5555341244441115 on {site.url}")
    driver.call_tool("navigate", url=site.add_page("/", fields))
    for index, group in enumerate(("5555", "3412", "4444", "1115")):
        driver.act_on(f"Group{index}", "type", text=group)
    assert driver.finish_task()["instruction"] == f"Enter {MASK} on {site.url}"
    assert not find_files_containing(app, "5555341244441115")
