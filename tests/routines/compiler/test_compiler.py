"""Table tests of the routine compiler, on the tasks in traces.jsonl, which have no snapshots.

A row selects tasks by their instruction. If several scenarios share an instruction, the row applies to each.
"""

import functools
from datetime import datetime

import pytest

from app.protocol.errors import ConflictError
from app.protocol.task import Step, Task
from app.routines.compiler.compile import compile_routine, list_origins, repair_routine
from app.routines.compiler.plugin_call import repair_plugin_call
from app.routines.serialization import parse_routine, serialize_routine
from app.store.redaction import MASK
from tests.routines.compiler.record_traces import SITE_ORIGIN, TRACES_PATH

SITE_PREFIX = f"On {SITE_ORIGIN} "

ADD_GUEST = "add Ada Lovelace with two seats and soup; she comes late"
ASK_GUEST = "add my guest"
ATTACH_FILES = "attach /files/first.txt and /files/second.txt and save"
ATTACH_NOTE = 'attach the note "Call back" to Globex'
BOOK_ROOM = "book ada lovelace for 5 March"
BOOK_ROOM_CHINESE = "上给张伟订明天的房间"
CALCULATOR = "What is 7 times 8?"
COPY_CODE = "copy the code into a note for Ada, and tell me the balance"
DESKTOP_FORM = "Keep a Large one for Ada"
DOWNLOAD = "download the prices of green tea"
DRAG_CARD = "move Paint to Ready, and attach /files/one"
DROPDOWN = "set the field to Austria and save"
HIGHEST_DEBT = "enter the total and remind the customer with the highest debt"
LOG_IN = "log in as ada and water the plants"
LOOK_UP_PRICE = "look up the price of the Green Kettle"
OPEN_TICKET = "open a ticket about Broken lamp"
PLAN_ORDER = "plan order 1590 for tomorrow"
READ_CELL = "what does Globex owe?"
REMIND_ALL = f"get in with {MASK} and remind every late customer"
SAVE_CARD = f"save card {MASK}, code {MASK}, for Ada Lovelace"
SHIPPING = "have parcels go to Globex at Elm Street"
SIGN_UP = "sign up Globex with desk@example.com for the Team plan"


@functools.cache
def load_tasks():
    return [Task.model_validate_json(line) for line in TRACES_PATH.read_bytes().splitlines()]


def find_tasks(instruction):
    tasks = [task for task in load_tasks() if task.instruction.removeprefix(SITE_PREFIX) == instruction]
    assert tasks, f"{TRACES_PATH.name} has no task with the instruction {instruction!r}"
    return tasks


def compile_to_dict(task):
    """Returns the routine's fields as they appear in its file, without those that have default values."""
    return compile_routine(task, "Sample").model_dump(mode="json", exclude_defaults=True)


def compile_all(instruction):
    return [compile_to_dict(task) for task in find_tasks(instruction)]


def replace_instruction(task, instruction):
    return task.model_copy(update={"instruction": instruction})


def replace_arguments(task, tool, **arguments):
    """Returns `task` with `arguments` merged into the last call of `tool`."""
    steps = list(task.steps)
    index = max(index for index, step in enumerate(steps) if step.tool == tool)
    steps[index] = steps[index].model_copy(update={"arguments": steps[index].arguments | arguments})
    return task.model_copy(update={"steps": tuple(steps)})


def test_every_routine_survives_serialization():
    assert load_tasks()
    for task in load_tasks():
        routine = compile_routine(task, "Sample")
        assert parse_routine(serialize_routine(routine)) == routine, task.instruction


@pytest.mark.parametrize(
    ("instruction", "expected_actions"),
    [
        (ADD_GUEST, "navigate type type select click click"),  # the failed click is dropped
        ("save the code AB123", "navigate type click"),  # the truncated entry is retained
        (DROPDOWN, "navigate select click"),  # clicks and scrolls in a drop-down become one select
        (COPY_CODE, "navigate read navigate type click read"),
        (ASK_GUEST, "navigate ask type click"),
        (HIGHEST_DEBT, "navigate model model"),
        ("erinnere den Kunden mit den höchsten Schulden", "navigate model"),
        ("erinnere Globex", "navigate click"),
        (REMIND_ALL, "navigate hand_over model"),
        (SAVE_CARD, "navigate type hand_over hand_over click"),
        (DRAG_CARD, "navigate drag upload upload"),
        (DESKTOP_FORM, "window type select click"),  # the window was already open
        (CALCULATOR, "open_app click click click click read"),
    ],
)
def test_actions_are_compiled(instruction, expected_actions):
    for routine in compile_all(instruction):
        assert [step["do"] for step in routine["steps"]] == expected_actions.split()


@pytest.mark.parametrize(
    ("instruction", "expected_request", "expected_defaults"),
    [
        (
            ADD_GUEST,
            "add {name} with two seats and {meal}; she comes late (but with seats {seats})",
            {"name": "Ada Lovelace", "seats": "2", "meal": "Soup"},
        ),
        ("remind Globex", "remind {customer}", {"customer": "Globex"}),
        ("reserve 12 boxes at Globex", "reserve {boxes} boxes at {row}", {"boxes": "12", "row": "Globex"}),
        (ATTACH_NOTE, 'attach the note "{your_note}" to {row}', {"your_note": "Call back", "row": "Globex"}),
        (DROPDOWN, "set the field to {field} and save", {"field": "Austria"}),
        (DOWNLOAD, "download the prices of {query}", {"query": "green tea"}),
        (COPY_CODE, "copy the code into a note for {note}, and tell me the balance", {"note": "Ada"}),
        (CALCULATOR, "What is {number} times {number_2}?", {"number": "7", "number_2": "8"}),
        (
            ATTACH_FILES,
            "attach {file} and {file_2} and save",
            {"file": "/files/first.txt", "file_2": "/files/second.txt"},
        ),
        (
            BOOK_ROOM,
            "book {name} for {day} (but with note {note})",
            {"name": "Ada Lovelace", "day": "2027-03-05", "note": "LOVELACE, A."},
        ),
        # A relative date has no default.
        (PLAN_ORDER, "plan order {order} for {day}", {"day": None, "order": "1590"}),
        (BOOK_ROOM_CHINESE, "上给{name}订{day}的房间", {"name": "张伟", "day": None}),
        (ASK_GUEST, ASK_GUEST, {}),
        # An instruction that contained a password or a card number is kept only if a model needs it.
        (REMIND_ALL, "get in with … and remind every late customer", {}),
        (SAVE_CARD, "Sample, with holder {holder}", {"holder": "Ada Lovelace"}),
    ],
)
def test_parameters_are_compiled(instruction, expected_request, expected_defaults):
    for routine in compile_all(instruction):
        defaults = {name: fields.get("default") for name, fields in routine.get("parameters", {}).items()}
        assert (routine["request"].removeprefix(SITE_PREFIX), defaults) == (
            expected_request,
            expected_defaults,
        )


def test_derived_parameter_follows_its_source():
    [routine] = compile_all(BOOK_ROOM)
    assert routine["parameters"]["note"]["follows"] == ["name"]


@pytest.mark.parametrize(
    ("instruction", "step_index", "field", "expected"),
    [
        (COPY_CODE, 3, "text", "Code {today_code} is for {note}"),
        (BOOK_ROOM_CHINESE, 3, "text", "请联系{name}"),
        (LOG_IN, 2, "text", "{{secret:shop}}"),
        (ASK_GUEST, 2, "text", "{name}"),
        (DOWNLOAD, 1, "url", f"{SITE_ORIGIN}/find?q={{query}}&page=1"),
        (ATTACH_FILES, 1, "path", ["{file}", "{file_2}"]),
        ("delete the drafts", 1, "asks", ["delete", "confirm"]),
        (SAVE_CARD, 2, "text", 'Type the card detail into the textbox "Card number".'),
        (COPY_CODE, 1, "at", {"line": "Today's code: {today_code}", "number": True}),
        (READ_CELL, 1, "at", {"row": ["{customer}"], "column": "Owes", "number": True}),
        ("trage Jörg ein", 2, "at", {"line": "{name} Nummer: {nummer}", "number": True}),
    ],
)
def test_step_fields_are_compiled(instruction, step_index, field, expected):
    for routine in compile_all(instruction):
        assert routine["steps"][step_index][field] == expected


@pytest.mark.parametrize(
    ("instruction", "step_index", "expected_locator"),
    [
        (
            SIGN_UP,
            1,
            {
                "role": "textbox",
                "name": "Company",
                "area": "form",
                "near": ["Email", "City", "Plan"],
                "beside": ["Email", "City", "Plan", "I agree"],
            },
        ),
        (
            "remind Globex",
            1,
            {"role": "button", "name": "Remind", "row": ["{customer}"], "column": "Customer"},
        ),
        (ATTACH_NOTE, 1, {"role": "link", "name": "Add a note", "row": ["{row}"], "leads": True}),
        (
            ATTACH_NOTE,
            3,
            {
                "role": "button",
                "name": "Attach",
                "area": "dialog",
                "section": "New note",
                "beside": ["Cancel", "Your note"],
            },
        ),
        (
            "reserve 12 boxes at Globex",
            2,
            {"role": "button", "name": "Reserve", "section": "{row}", "row": ["{row}"], "leads": True},
        ),
        (
            SHIPPING,
            3,
            {"role": "button", "name": "Apply", "section": "Shipping", "row": ["Shipping"], "leads": True},
        ),
        (LOOK_UP_PRICE, 3, {"role": "link", "name": "{search}"}),
        (CALCULATOR, 1, {"role": "button", "name": "{number}", "place": "galculator"}),
        # This combobox is named after its current option, so the locator has no name.
        (
            DESKTOP_FORM,
            2,
            {
                "role": "combobox",
                "place": "sample_form.py",
                "beside": ["PIN", "Keep", "Name", "Delete all", "Tea"],
            },
        ),
    ],
)
def test_locators_are_compiled(instruction, step_index, expected_locator):
    for routine in compile_all(instruction):
        locator = {field: value for field, value in routine["steps"][step_index]["on"].items() if value != ""}
        assert locator == {"place": SITE_ORIGIN, **expected_locator}


@pytest.mark.parametrize(
    ("instruction", "step_index", "expected_postcondition"),
    [
        (ADD_GUEST, 0, {"address": SITE_ORIGIN}),
        (ADD_GUEST, 1, {"value": "{name}"}),
        (ADD_GUEST, 3, {"value": "{meal}"}),
        (ADD_GUEST, 4, {"state": "checked"}),
        (ADD_GUEST, 5, {"shows": ["Added {name} as guest {#}"]}),
        ("save the code AB123", 1, {"change": True}),
        (ATTACH_NOTE, 1, {"one_of": ['textbox "Your note"', 'button "Cancel"', 'button "Attach"']}),
        (ATTACH_NOTE, 3, {"shows": ["Attached"], "gone": True}),
        (COPY_CODE, 4, {"shows": ["Balance: {*}"]}),
        (DOWNLOAD, 1, {"address": f"{SITE_ORIGIN}/find"}),
        (DOWNLOAD, 2, {"download": True}),
        (LOOK_UP_PRICE, 3, {"address": f"{SITE_ORIGIN}/p/{{*}}", "shows": ["{*}{search}{*}"]}),
        (LOG_IN, 0, {}),  # with a valid session, the site does not redirect to the login page
        (LOG_IN, 2, {}),  # a password field has no readable value
        (LOG_IN, 3, {"address": f"{SITE_ORIGIN}/home", "gone": True}),
        (CALCULATOR, 0, {"address": "galculator"}),
    ],
)
def test_postconditions_are_compiled(instruction, step_index, expected_postcondition):
    for routine in compile_all(instruction):
        assert routine["steps"][step_index].get("expect", {}) == expected_postcondition


@pytest.mark.parametrize(
    ("instruction", "expected_indices"),
    [
        (LOG_IN, [1, 2, 3]),
        (LOOK_UP_PRICE, [1]),  # the cookie notice
        ("ring for Ada", [1]),
        (SAVE_CARD, []),
        (ATTACH_NOTE, []),  # its last click closes a dialog, but not a consent notice
        (SIGN_UP, []),
    ],
)
def test_optional_steps_are_compiled(instruction, expected_indices):
    for routine in compile_all(instruction):
        assert [
            index for index, step in enumerate(routine["steps"]) if step.get("optional")
        ] == expected_indices


@pytest.mark.parametrize(
    ("instruction", "expected_template", "is_model_required"),
    [
        (ADD_GUEST, None, False),
        (READ_CELL, "{customer} owes {owes}.", False),
        (COPY_CODE, "The balance is {balance}.", False),
        (CALCULATOR, "It is {value}.", False),
        ("trage Jörg ein", "Done.\nNummer: {nummer}", False),
        ("上的余额是多少", "Done.\n余额 元: {余额_元}", False),
        ("who owes the most?", None, True),
        ("how many customers are there?", None, True),
        ("does Acme owe more than 40?", None, True),
        (f"wer hat mit dem Kennwort {MASK} die höchsten Schulden?", None, True),
    ],
)
def test_answers_are_compiled(instruction, expected_template, is_model_required):
    for routine in compile_all(instruction):
        assert (routine.get("answer"), routine.get("reason", False)) == (expected_template, is_model_required)


@pytest.mark.parametrize(
    ("instruction", "path", "expected_action", "expected_path"),
    [
        ("download the prices of order 4711", "/orders/4711", "navigate", "/orders/{order}"),
        ("download the prices of page 7", "/find?page=7", "navigate", "/find?page={page}"),
        ("download the prices of 5 March", "/find?day=2027-03-05", "navigate", "/find?day={day}"),
        (f"download {SITE_ORIGIN}/orders/4711", "/orders/4711", "navigate", "/orders/4711"),
        (DOWNLOAD, "/green_tea?q=green+tea", "model", None),  # the path is derived from a parameter
    ],
)
def test_url_parameters_are_compiled(instruction, path, expected_action, expected_path):
    [task] = find_tasks(DOWNLOAD)
    task = replace_arguments(replace_instruction(task, instruction), "navigate", url=SITE_ORIGIN + path)
    step = compile_to_dict(task)["steps"][1]
    assert (step["do"], step.get("url")) == (expected_action, expected_path and SITE_ORIGIN + expected_path)


def test_task_that_began_on_an_open_page_starts_with_a_navigation():
    [task] = find_tasks(SHIPPING)
    steps = compile_to_dict(task.model_copy(update={"steps": task.steps[1:]}))["steps"]
    assert steps[0] == {"do": "navigate", "url": f"{SITE_ORIGIN}/"}
    assert steps[1:] == compile_to_dict(task)["steps"][1:]


def test_unmasked_security_code_from_an_older_version_is_not_compiled():
    task = replace_arguments(find_tasks(SAVE_CARD)[0], "type", text="737")
    routine = compile_to_dict(replace_instruction(task, "save the card with code 737 for Ada Lovelace"))
    assert routine["steps"][3]["do"] == "hand_over"
    assert "737" not in str(routine)


@pytest.mark.parametrize(
    ("changes", "message"), [({"channel": "swarm"}, "cannot be kept"), ({"steps": ()}, "nothing to keep")]
)
def test_task_without_screen_actions_is_rejected(changes, message):
    with pytest.raises(ConflictError, match=message):
        compile_routine(find_tasks(SHIPPING)[0].model_copy(update=changes), "Sample")


def test_task_origins_are_listed():
    assert list_origins(find_tasks(DOWNLOAD)[0].steps) == [SITE_ORIGIN]


@pytest.mark.parametrize(
    ("first_model_step", "subject", "is_repaired"),
    [
        (2, "Broken lamp", True),
        (4, "Broken lamp", False),  # the model finished without typing the subject
        (2, "Cold tea", False),  # the model typed a text that is not the parameter's value
    ],
)
def test_repair_must_use_every_parameter_of_the_replaced_steps(first_model_step, subject, is_repaired):
    task = find_tasks(OPEN_TICKET)[0]
    routine = compile_routine(task, "Sample")
    repaired = repair_routine(routine, 2, {"subject": subject}, task.steps[first_model_step:])
    assert repaired == (routine if is_repaired else None)


def build_plugin_task(instruction, tool, **arguments):
    step = Step(tool=tool, arguments=arguments, summary="", ok=True, output="")
    return Task(channel="user_plugin", instruction=instruction, steps=(step,))


def test_plugin_arguments_become_typed_parameters():
    task = build_plugin_task("Book 2 seats for Ada", "hall.book", guests=["Ada"], seats=2, notify=True)
    routine = compile_to_dict(task)
    assert routine["request"] == "Book {seats} seats for {guests}"
    assert routine["parameters"] == {
        "guests": {"default": "Ada"},
        "seats": {"default": "2", "kind": "number"},
    }
    assert routine["steps"][0]["arguments"] == {"guests": ["{guests}"], "seats": "{seats}", "notify": True}


def test_relative_date_of_a_plugin_call_stays_relative():
    task = build_plugin_task("Book the hall for tomorrow", "hall.book", day="2027-03-05")
    routine = compile_to_dict(task.copy_with(created_at=datetime(2027, 3, 4, 12).timestamp()))
    assert routine["parameters"] == {"day": {"default": "tomorrow", "kind": "date"}}
    assert routine["steps"][0]["arguments"] == {"day": "{day}"}


@pytest.mark.parametrize(
    ("arguments", "expected_arguments"),
    [({"x": 5, "y": 6}, {"x": "{a}", "y": "{b}"}), ({"x": 5, "y": 7}, None)],
)
def test_plugin_repair_must_use_every_parameter(arguments, expected_arguments):
    routine = compile_routine(build_plugin_task("Add 2 and 3", "math.add", a=2, b=3), "Sample")
    [step] = build_plugin_task("Add 5 and 6", "math.plus", **arguments).steps
    repaired = repair_plugin_call(routine, {"a": "5", "b": "6"}, step)
    assert (repaired and repaired.steps[0].arguments) == expected_arguments
