"""Table tests of validation, proposals and loops, on the tasks in snapshot_traces.jsonl."""

import functools
from datetime import date, datetime

import pytest

from app.protocol.task import Task
from app.routines.compiler import calendar_text, validation
from app.routines.compiler.compile import apply_proposal, compile_routine, repair_routine
from app.routines.compiler.loop_builder import UNFILTERED_WARNING, LoopError
from app.routines.compiler.loops import compile_item_loop
from app.routines.compiler.model_steps import REMAINDER_INSTRUCTION
from app.routines.compiler.proposal_request import parse_proposal
from app.screens.matching import templates
from tests.routines.compiler.record_traces import SNAPSHOT_TRACES_PATH

CREATE_TICKET = "create a ticket"
DIGIT_BOXES = "confirm Ada Byron"
DOWNLOADS = "export the list"
LOG_IN = "log in as ada"
REMIND_ALL = "erinnere alle"
TICKET_LOOP = "add the note"
TWIN_BUTTONS = "gib Acme"
WITH_DETOUR = "trage Ada ein"


@functools.cache
def find_task(instruction):
    tasks = map(Task.model_validate_json, SNAPSHOT_TRACES_PATH.read_bytes().splitlines())
    [task] = (task for task in tasks if instruction in task.instruction)
    return task


def reword_task(instruction, new_instruction, **fields):
    return find_task(instruction).copy_with(instruction=new_instruction, **fields)


def replace_step(task, index, **fields):
    steps = list(task.steps)
    steps[index] = steps[index].model_copy(update=fields)
    return task.copy_with(steps=tuple(steps))


def find_step_index(task, tool, occurrence=0):
    return [index for index, step in enumerate(task.steps) if step.tool == tool][occurrence]


def compile_with_proposal(task, **arguments):
    return apply_proposal(task, compile_routine(task, "Sample"), parse_proposal(arguments))


def list_actions(routine):
    return " ".join(step.do for step in routine.all_steps)


@pytest.mark.parametrize(
    "instruction", [CREATE_TICKET, DIGIT_BOXES, LOG_IN, REMIND_ALL, TICKET_LOOP, TWIN_BUTTONS]
)
def test_validated_routine_has_no_warning(instruction):
    assert not compile_routine(find_task(instruction), "Sample").warnings


def test_task_without_snapshots_is_kept_with_a_warning_on_each_locator():
    task = find_task(CREATE_TICKET)
    steps = (
        step.model_copy(update={"trace": step.trace.model_copy(update={"snapshots": None})})
        for step in task.steps
    )
    routine = compile_routine(task.copy_with(steps=tuple(steps)), "Sample")
    assert [(warning.step, warning.message) for warning in routine.warnings] == [
        (number, validation.NO_SNAPSHOT_WARNING) for number in (2, 3, 4, 5)
    ]


def test_generated_id_and_month_are_patterns_and_no_neighbour_is_needed():
    *_, due_step, save_step = compile_routine(find_task(CREATE_TICKET), "Sample").steps
    assert (due_step.on.section, due_step.on.beside, due_step.on.near) == ("#{#} - {title}", (), ())
    assert save_step.expect.shows == ("Fällig am {*}",)


@pytest.mark.parametrize(
    ("wording", "task_day", "expected_default"),
    [
        ("March 5th", date(2027, 1, 7), "2027-03-05"),
        ("5. März 2027", date(2027, 1, 7), "2027-03-05"),
        ("5 de marzo", date(2027, 1, 7), "2027-03-05"),
        ("3月5日", date(2027, 1, 7), "2027-03-05"),
        ("tomorrow", date(2027, 3, 4), "tomorrow"),
        ("next Friday", date(2027, 3, 1), "next friday"),
        ("übermorgen", date(2027, 3, 3), "today + 2 days"),
        ("tomorrow", date(2027, 1, 7), None),  # the typed date is not what the request means
    ],
)
def test_date_of_the_request_becomes_a_date_parameter(wording, task_day, expected_default):
    created_at = datetime(task_day.year, task_day.month, task_day.day, 12).timestamp()
    routine = compile_routine(
        reword_task(CREATE_TICKET, f'Add "Scanner", {wording}', created_at=created_at), "Sample"
    )
    assert routine.request.endswith('", {due_date}')
    parameter = routine.parameters["due_date"]
    assert (parameter.default, parameter.format) == (expected_default, expected_default and "%d.%m.%Y")


@pytest.mark.parametrize(
    ("expression", "expected_default"), [("next friday", "next friday"), ("today", None)]
)
def test_proposed_relative_date_must_give_the_typed_date(expression, expected_default):
    task = reword_task(
        CREATE_TICKET, '"Scanner" bis Freitag', created_at=datetime(2027, 3, 1, 12).timestamp()
    )
    proposed = {"value": "05.03.2027", "name": "Frist", "mention": "Freitag", "date": expression}
    assert compile_with_proposal(task, parameters=[proposed]).parameters["frist"].default == expected_default


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("due Fri, March 5, 2027 10:30 PM", "due Fri, *"),
        ("срок 5 марта 2027", "срок *"),
        ("geändert vor 3 Minuten von Ada", "geändert * von Ada"),
        ("Feb", "*"),
        ("Today's code", "Today's code"),
        ("May I help? Version 1.2.30.4", "May I help? Version 1.2.30.4"),
    ],
)
def test_calendar_text_is_replaced(text, expected):
    assert calendar_text.replace_calendar_text(text, "*") == expected


def test_boxes_get_one_character_each_and_the_last_gets_the_rest():
    steps = compile_routine(find_task(DIGIT_BOXES), "Sample").with_parameter_renamed("code", "pin").steps[3:7]
    assert [templates.render_template(step.text, {"pin": "12 345"}) for step in steps] == [
        "1",
        "2",
        "3",
        "45",
    ]
    assert [(step.on.nth, step.on.of) for step in steps] == [(1, 4), (2, 4), (3, 4), (4, 4)]


def test_repair_of_a_logged_out_run_adds_an_optional_login():
    task = find_task(LOG_IN)
    logged_in_routine = compile_routine(task.copy_with(steps=(task.steps[0], *task.steps[-2:])), "Sample")
    repaired = repair_routine(logged_in_routine, 1, {}, task.steps[1:])
    assert [step.optional for step in repaired.steps] == [False, *[True] * 6, False]


@pytest.mark.parametrize(
    ("instruction", "warning_count"), [("as ada, open ada/reports", 0), ("as ada, open it", 1)]
)
def test_user_name_of_a_login_is_no_part_of_a_url(instruction, warning_count):
    task = reword_task(LOG_IN, instruction)
    trace = task.steps[-2].trace.model_copy(update={"on": None})
    task = replace_step(
        task, -2, tool="navigate", arguments={"url": "https://example.com/ada/reports"}, trace=trace
    )
    step = compile_routine(task, "Sample").steps[-1]
    assert (step.url, len(step.warnings)) == ("https://example.com/ada/reports", warning_count)


def test_locator_that_matches_two_records_is_a_warning_and_no_repair():
    task = find_task(TWIN_BUTTONS)
    routine, index = compile_routine(task, "Sample"), find_step_index(task, "click", 1)
    values, trace = routine.resolve_values({}), task.steps[index].trace
    assert repair_routine(routine, 3, values, task.steps[index:])
    namesake = trace.on.model_copy(update={"row": ("Acme", "Berlin"), "reach": (1, 1), "columns": ("", "")})
    snapshots = trace.snapshots.model_copy(
        update={"on": trace.snapshots.on.model_copy(update={"others": (namesake,)})}
    )
    task = replace_step(task, index, trace=trace.model_copy(update={"snapshots": snapshots}))
    assert not repair_routine(routine, 3, values, task.steps[index:])


@pytest.mark.parametrize(
    ("instruction", "proposal", "expected_actions"),
    [
        (WITH_DETOUR, {"detours": [2, 3]}, "navigate type"),
        (WITH_DETOUR, {"detours": [2]}, "navigate click back type"),  # the next step is on another page
        (WITH_DETOUR, {"detours": [4, 99]}, "navigate click back type"),
        (CREATE_TICKET, {"detours": [2]}, "navigate type click type click"),  # its text is used
        (CREATE_TICKET, {"detours": [5]}, "navigate type click type click"),  # it saves a change
        (CREATE_TICKET, {"loops": [{"first_step": 2, "last_step": 5}]}, "navigate type click type click"),
    ],
)
def test_proposed_steps_must_fit_the_recording(instruction, proposal, expected_actions):
    assert list_actions(compile_with_proposal(find_task(instruction), **proposal)) == expected_actions


def test_invalid_parts_of_a_proposal_are_dropped_and_the_rest_applies():
    routine = compile_with_proposal(
        find_task(CREATE_TICKET),
        parameters=[{"value": "Scanner", "name": "{Betreff}"}, {"value": "ticket", "name": "kind"}, "text"],
        optional=[3, 5, "x"],
        loops=[{"first_step": 2, "last_step": 1}, {"first_step": 3, "last_step": 4}],
        varying=["Create", "Scanner", ""],
        answer="poem",
    )
    assert list(routine.parameters) == ["betreff", "due_date"]
    assert [step.optional for step in routine.steps] == [False, False, True, False, False]
    assert (routine.steps[2].on.name, routine.steps[3].on.section) == ("Create", "#{#} - {betreff}")


@pytest.mark.parametrize(
    ("proposal", "expected_actions"),
    [
        ({}, "navigate model"),
        ({"judged": [3]}, "navigate model"),
        ({"fixed": [3]}, "navigate click"),
        ({"loops": [{"first_step": 3, "last_step": 3}]}, "navigate model"),  # another row matches too
    ],
)
def test_row_that_the_request_does_not_identify_needs_a_model(proposal, expected_actions):
    task = reword_task(REMIND_ALL, "remind the worst customer")
    routine = compile_with_proposal(task.copy_with(steps=(*task.steps[:3], task.steps[-1])), **proposal)
    assert list_actions(routine) == expected_actions
    is_remainder = routine.steps[-1].text == REMAINDER_INSTRUCTION
    assert is_remainder == proposal.keys().isdisjoint(["judged", "fixed"])


@pytest.mark.parametrize(
    ("instruction", "new_instruction", "expected_actions"),
    [
        (REMIND_ALL, "erinnere Acme und Initech", "navigate click click"),
        (REMIND_ALL, "remind the late customers", "navigate model"),  # no text of the request is a condition
        (REMIND_ALL, "erinnere die ersten 2, die säumig sind", "navigate model"),
        (TICKET_LOOP, "note Any news? on each waiting one", "navigate for_each navigate type click"),
    ],
)
def test_loop_must_select_exactly_the_handled_items(instruction, new_instruction, expected_actions):
    assert (
        list_actions(compile_routine(reword_task(instruction, new_instruction), "Sample")) == expected_actions
    )


def test_proposed_condition_makes_a_loop():
    loop = {"first_step": 3, "last_step": 3, "conditions": ["säumig"]}
    routine = compile_with_proposal(reword_task(REMIND_ALL, "remind the late customers"), loops=[loop])
    assert routine.steps[1].at.row == ("säumig",)


def test_iteration_with_another_text_is_no_loop():
    task = find_task(TICKET_LOOP)
    task = replace_step(task, find_step_index(task, "type", 1), arguments={"ref": 1, "text": "Closing this"})
    assert list_actions(compile_routine(task, "Sample")) == "navigate model"


def test_loop_without_a_condition_has_a_warning():
    assert [warning.message for warning in compile_routine(find_task(DOWNLOADS), "Sample").warnings] == [
        UNFILTERED_WARNING
    ]


def test_link_that_leads_back_to_the_list_stays_in_the_loop():
    task = find_task(TICKET_LOOP)
    trace, list_url = task.steps[3].trace, task.steps[1].trace.address
    link, effect = (
        trace.on.model_copy(update={"role": "link"}),
        trace.effect.model_copy(update={"address": list_url}),
    )
    task = replace_step(task, 3, writes=(), trace=trace.model_copy(update={"on": link, "effect": effect}))
    loop = compile_item_loop(task.steps[:4], "90", task.instruction)
    assert [step.do for step in loop.steps] == ["navigate", "type", "click"]


def test_one_item_is_compiled_to_a_loop_with_its_key():
    task = find_task(TICKET_LOOP)
    loop = compile_item_loop(task.steps[:4], "90", task.instruction)
    assert (loop.on.name, loop.steps[0].url.rpartition("/")[2]) == ("#{item}", "ticket?id={item}")
    with pytest.raises(LoopError, match='key "33"'):
        compile_item_loop(task.steps[:4], "33", task.instruction)
