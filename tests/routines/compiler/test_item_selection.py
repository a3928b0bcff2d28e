"""Which clicks in a list are replayed as recorded, by what the request says about the clicked element."""

import pytest

from app.protocol.task import Step, Task
from app.protocol.trace import CandidateSet, ElementFingerprint, SnapshotRecord, Trace
from app.routines.compiler.compile import compile_routine

SETTINGS = [("Email notifications",), ("Weekly digest",)]
PRICES = [("Email plan", "12.00"), ("Phone plan", "19.00")]
POSTS = ["Spring is here again", "Notes from the road", "A year in review"]


def build_element(role, name, row=()):
    fields = {"listed": True, "row": row, "reach": (1,) * len(row), "columns": ("",) * len(row)}
    return ElementFingerprint(role=role, name=name, place="https://example.com", in_row=True, **fields)


def compile_click(instruction, element, *others):
    snapshots = SnapshotRecord(on=CandidateSet(others=others))
    trace = Trace(moment=1, address="https://example.com/", on=element, snapshots=snapshots)
    step = Step(tool="click", summary="", ok=True, output="", trace=trace)
    return compile_routine(
        Task(channel="browser_use", instruction=instruction, steps=(step,)), "Sample"
    ).steps[-1]


@pytest.mark.parametrize(
    ("instruction", "rows", "expected_action"),
    [
        ("stop the emails", SETTINGS, "click"),
        ("make it quieter", SETTINGS, "model"),
        ("stop the cheapest email offer", PRICES, "model"),
        ("stop the Email plan", PRICES, "click"),
    ],
)
def test_row_is_replayed_only_if_the_request_identifies_it(instruction, rows, expected_action):
    assert (
        compile_click(instruction, *(build_element("button", "Stop", row) for row in rows)).do
        == expected_action
    )


@pytest.mark.parametrize(
    ("instruction", "warning_count"), [("open the newest post", 1), ("open the spring post", 0)]
)
def test_unnamed_link_of_a_plain_list_has_a_warning(instruction, warning_count):
    step = compile_click(instruction, *(build_element("link", title) for title in POSTS))
    assert len(step.warnings) == warning_count


def test_namesakes_are_a_warning_and_never_told_apart_by_position():
    rows = [("Globex", "Berlin"), ("Globex", "Paris")]
    element, other = (build_element("link", "Globex", row[1:]) for row in rows)
    step = compile_click("open Globex in Berlin", element, other)
    assert (step.on.row, step.on.nth, step.warnings) == (("{row}",), None, ())
    step = compile_click("open Globex", element, other)
    assert step.on.nth is None and "matches 2 elements" in step.warnings[0]


def test_order_lines_with_their_own_values_are_no_loop():
    def build_step(moment, text):
        element = build_element("textbox", "Product", (f"Line {moment}",)).model_copy(
            update={"columns": ("No.",)}
        )
        trace = Trace(
            moment=moment,
            address="https://example.com/",
            on=element,
            snapshots=SnapshotRecord(on=CandidateSet()),
        )
        return Step(tool="type", arguments={"text": text}, summary="", ok=True, output="", trace=trace)

    steps = (build_step(1, "Kettle"), build_step(2, "Mug"))
    routine = compile_routine(
        Task(channel="browser_use", instruction="order a Kettle and a Mug", steps=steps), "Sample"
    )
    assert [step.text for step in routine.steps[1:]] == ["{product}", "{product_2}"]
