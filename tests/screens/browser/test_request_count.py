"""What saves a model request: the opened URL, an expectation in `finish`, and calls across a page change."""

import pytest

from app.models.model import ToolSpec
from app.screens.action_tools import build_action_specs
from app.screens.browser.start_url import find_start_url
from app.screens.guide import SnapshotGuide
from app.screens.line_condensing import condense_lines
from app.screens.observation_tools import ObservationTools
from app.screens.snapshot import Element, Snapshot
from app.screens.snapshot_renderer import SnapshotRenderer
from tests.support.app import wait_until
from tests.support.model import call
from tests.support.servers import Response


@pytest.mark.parametrize(
    ("instruction", "expected_url"),
    [
        ("Open https://a.example/x?y=1, and log in.", "https://a.example/x?y=1"),
        ("Read it (https://a.example/Foo_(bar)).", "https://a.example/Foo_(bar)"),
        ("打开https://a.example/x。", "https://a.example/x"),
        ("Search www.a.example for 'hats'", "www.a.example"),
        ("Post https://a.example/x on https://b.example", None),
        ("Mail ana@www.a.example about report.pdf", None),
    ],
)
def test_start_url_is_the_only_url_of_the_task(instruction, expected_url):
    assert find_start_url(instruction, [instruction]) == expected_url
    assert find_start_url(instruction, ["Do it on https://a.example"]) is None


def test_form_takes_one_request(shared_app, site, enable_start_url):
    url = site.add_page(
        "/", "<form action=/done><input aria-label=Name name=n><button>Look up</button></form>"
    )
    site.add_page("/done", "Found Ana")
    shared_app.model.step = lambda request: [
        call("navigate", url=url),  # it is open already, and is not loaded again
        call("type", ref=str(request.find_ref("Name")), text="Ana"),
        call("click", ref=request.find_ref("Look up"), how="left"),
        call("finish", success=True, answer="Looked up.", expect_text="found ana"),
    ]
    task = shared_app.run_task(f"On {url}, look up Ana")
    shared_app.model.reset()
    assert (task["result"], task["usage"]["requests"]) == ("Looked up.", 1)
    assert [step["tool"] for step in task["steps"]] == ["navigate", "type", "click", "finish"]
    assert "how" not in task["steps"][2]["arguments"]


def test_switching_on_warms_a_local_model_with_the_prefix_of_a_task(api, model):
    model.parameter_count = 3 * 10**9
    api.enable_browser()
    wait_until(lambda: model.requests)
    api.run_task("Do nothing")
    warm_up, request = model.requests
    fixed_prefix = warm_up.messages[0]["content"].partition("- ask_user")[0]
    assert "- click(" in fixed_prefix and request.text.startswith(fixed_prefix)


SAVE = "await fetch('/save', {method: 'POST'});"


@pytest.mark.parametrize(
    ("script", "expectation", "is_accepted"),
    [
        (f"{SAVE} note.append('Thanks')", {"expect": "saved"}, True),
        ("box.replaceWith('Thanks')", {"expect": "closed"}, True),
        (f"{SAVE} note.append('Thanks')", {}, False),
        ("note.append('Thanks')", {"expect": "saved"}, False),
        (f"{SAVE} note.append('That name is already taken')", {"expect": "saved"}, False),
        (f"{SAVE} note.className = 'error'; note.append('Hyvä yritys')", {"expect": "saved"}, False),
        ("box.innerHTML = 'Sure? <button>Yes</button>'", {"expect": "closed"}, False),
        ("note.append('Unsaved')", {"expect_text": "saved"}, False),
        ("note.append('Hm')", {"expect_text": "Old text"}, False),
        ("field.value = 'Thanks'", {"expect_text": "Thanks"}, False),
    ],
)
def test_finish_needs_evidence_for_its_expectation(open_page, site, script, expectation, is_accepted):
    site.add_page("/save", Response("{}"))
    task = open_page(f"""<p>Old text</p><p id=note></p>
        <div id=box><input id=field><button onclick="(async () => {{ {script} }})()">Apply</button></div>""")
    task.approves_changes = True
    calls = (
        call("click", ref=task.find_ref("Apply")),
        call("finish", success=True, answer="OK", **expectation),
    )
    if is_accepted:
        assert task.finish_with_calls(*calls)["result"] == "OK"
    else:
        assert "look at the result of your last action" in task.call_tools(*calls)


def test_calls_continue_after_a_route_change_while_their_refs_hold(open_page):
    task = open_page("""<button id=stay onclick="stay.after('!')">Stay</button><button id=leave>Leave</button>
        <button onclick="history.pushState(0, '', '/next'); leave.remove()">Next</button>""")
    output = task.call_tools(*(call("click", ref=task.find_ref(name)) for name in ("Next", "Stay", "Leave")))
    assert "\n!\n" in output and output.endswith("Read that first.")


def test_select_sets_toggles_and_several_options(open_page):
    task = open_page("""<label><input type=checkbox>Milk</label><label><input type=checkbox>Tea</label>
        <select aria-label=One><option>A<option>B</select>
        <select multiple aria-label=Many><option>A<option>B<option>C</select>""")
    assert '"Milk" checked' in task.act_on("Milk", "select", option="Milk")
    assert "already set" in task.act_on("Milk", "select", option="true")
    assert '"Tea" checked' in task.act_on("Milk", "select", option="Tea")
    assert '"Milk" unchecked' in task.act_on("Milk", "select", option="off")
    assert 'value="A, C"' in task.act_on("Many", "select", option=["A", "C"])
    assert "takes one option" in task.act_on("One", "select", option=["A", "B"])


def test_tools_are_narrowed_to_the_refs_that_they_take():
    observation_tools = ObservationTools(None, vision=False)
    observation_tools.renderer.emit_line(Element("a", "button", "Go"))
    observation_tools.renderer.emit_line(Element("b", "textbox", "Name"))
    specs = [*build_action_specs("page", vision=False), ToolSpec("finish", "", {})]
    tools = {tool.name: tool.parameters for tool in SnapshotGuide(observation_tools).narrow_tools(specs)}
    assert [tools[name]["properties"]["ref"]["enum"] for name in ("click", "type")] == [[1, 2], [2]]
    assert "how" not in tools["click"]["properties"]
    assert "select" not in tools and "finish" in tools


def test_element_that_is_gone_is_no_longer_offered():
    renderer, staying = SnapshotRenderer(), Element("a", "button", "Stay")
    renderer.render_initial(Snapshot(1, "", (staying, Element("b", "button", "Leave"))))
    renderer.render_changes(Snapshot(1, "", (staying,)))
    assert renderer.shown_elements == {1: staying}


def test_repeated_lines_are_dropped_and_a_grid_gets_positions():
    days = [Element(day, "link", str(day)) for day in range(4, 11)]
    boxes = [(0, 0, 90, 2), (88, 0, 90, 90), (85, 85, 92, 92), (0, 0, 7, 7)]
    handles = [Element(box, "draggable", "handle", box=box) for box in boxes]
    assert condense_lines(["| 4 | 5 | 6 | 7 | 8 | 9 | 10 |", *days, *handles]) == [*days, handles[2]]
    cells = [
        Element((x, y), "clickable", "cell", box=(x, y, x + 10, y + 10)) for y in (0, 10) for x in (0, 10)
    ]
    assert condense_lines(cells)[1].states == ("centre 15,5",)
