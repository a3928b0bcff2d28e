"""What a desktop recording keeps of typed text, given the reads of the window that it has."""

import sys
from types import SimpleNamespace

import pytest

from app.routines.recorder.observation_history import MAX_RECENT_OBSERVATIONS, ObservationHistory
from app.routines.recorder.typing_run import FocusKind, TypingRun
from app.screens.desktop.tree import AccessibilityNode
from app.screens.keys import parse_chord

LAST_KEY_TIME = 10
FIELD = AccessibilityNode("name", "textbox", "Name", (0, 0, 9, 9), editable=True)
PASSWORD_FIELD = AccessibilityNode("pin", "textbox", "PIN", (0, 9, 9, 18), is_password=True)


def build_run(text):
    return TypingRun(None, 1, LAST_KEY_TIME, text)


def build_observation(start_time, value, *other_nodes):
    nodes = [AccessibilityNode(FIELD.key, FIELD.role, FIELD.name, FIELD.box, value), *other_nodes]
    return SimpleNamespace(start_time=start_time, state=SimpleNamespace(tree=SimpleNamespace(nodes=nodes)))


@pytest.mark.parametrize(
    ("initial_value", "start_time", "value", "expected"),
    [
        ("old.txt", 11, "report.txt", "report.txt"),  # read after the last key
        ("old.txt", 5, "rep.txt", "report.txt"),  # the dialog closed before that
        ("", 5, "repairs", "report"),  # a completion
        ("/tmp/", 5, "/tmp/re", "/tmp/report"),
        ("old", 0, "old", "report"),
        ("old", 11, "old", None),  # the keys went elsewhere
    ],
)
def test_field_value_is_read_or_completed_from_the_keys(initial_value, start_time, value, expected):
    observations = [build_observation(start_time, value)]
    assert build_run("report").resolve_field_value(FIELD, initial_value, observations) == expected


def test_keys_alone_are_not_trusted_beside_a_password_field():
    assert (
        build_run("hunter2").resolve_field_value(FIELD, "", [build_observation(0, "", PASSWORD_FIELD)])
        is None
    )


@pytest.mark.parametrize(
    ("after", "expected"), [("Dear Nihao Ann", "nihao "), ("Dear 你好 Ann", "你好 "), ("Dear Ann", None)]
)
def test_document_text_is_what_the_document_received(after, expected):
    assert build_run("nihao ").resolve_document_text("Dear Ann", after) == expected


def test_backspace_does_not_reach_into_the_previous_cell():
    run = build_run("Tea")
    keys = ("backspace", "tab", "backspace")
    assert [run.try_add_key(parse_chord(key), FocusKind.SHEET, 11) for key in keys] == [True, True, False]
    assert run.text == "Te\t"


@pytest.mark.skipif(sys.platform != "linux", reason="X11")
def test_x11_keys_decode_with_layouts_locks_and_dead_keys():
    x11_text = pytest.importorskip("app.screens.desktop.x11_text")
    decoder, shift, caps_lock, control, num_lock, alt_graph = x11_text.KeyTextDecoder(), 1, 2, 4, 16, 128

    def decode_key(keysyms, state=0):
        return decoder.decode_key(x11_text.select_keysym(keysyms, state), state)

    e_key, dead_acute, keypad_one = [ord("e"), ord("E"), 0x6D5, 0x6F5, 0x20AC], [0xFE51], [0xFF9C, 0xFFB1]
    states = (0, shift, caps_lock, control, alt_graph, 0x2000)
    assert [decode_key(e_key, state) for state in states] == ["e", "E", "E", "", "€", "\u0443"]
    assert [decode_key(dead_acute), decode_key(e_key), decode_key(e_key)] == ["", "é", "e"]
    assert [decode_key(keypad_one), decode_key(keypad_one, num_lock)] == ["", "1"]


def test_history_keeps_the_observations_around_the_start_of_a_long_run():
    history, snapshot = ObservationHistory(), SimpleNamespace(identity="window")
    for time in range(1, 300):
        observation = SimpleNamespace(start_time=time, end_time=time, snapshot=snapshot)
        history.add_observation(observation, 100.5 if time > 100 else None)
    times = [observation.start_time for observation in history.list_observations("window", 0, 300)]
    assert (times[:4], times[-1], len(times)) == ([99, 100, 101, 102], 299, MAX_RECENT_OBSERVATIONS)
