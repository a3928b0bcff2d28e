import pytest

from app.automation.handoff.parser import parse_entries
from app.protocol.errors import InvalidInputError
from tests.support.app import wait_until
from tests.support.model import HANG, call, finish
from tests.support.swarm import build_delegation, build_script

HANDOFF = """# Handoff

1. Not this

## Computed Golden Path (Strategic Recommendation)

Based on the latest scores:

1. **issue-42**: Score 3.40 (Semantic: 1.20, Structural: 1.00)
   - *fix: tray icon vanishes after resume*
2. **issue-7**: Score 2.00 (Semantic: 1.00, Structural: 1.00)
   - *docs: explain __init__ and *args*

- A bullet
  1. and its child

> 3. A quote

### Later
1. Nor this
"""
EXPECTED = ["issue-42: fix: tray icon vanishes after resume", "issue-7: docs: explain __init__ and *args"]


def format_section(body):
    return f"## Computed Golden Path\n{body}"


@pytest.mark.parametrize(
    "change",
    [
        str,
        lambda text: "\ufeff" + text.replace("\n", "\r\n"),
        lambda text: text.replace("   - ", "  * "),
        lambda text: text.replace("   - ", "\n\t- "),
        lambda text: text.replace("\n", "  \n").replace("2. ", "1) "),
        lambda text: text.replace("Computed Golden Path", "**computed golden path**"),
    ],
)
def test_entries_parse_across_markdown_variants(change):
    assert parse_entries(change(HANDOFF)) == EXPECTED


@pytest.mark.parametrize(
    ("body", "found"),
    [
        ("1. One\n2. Two goes\non here\n\nA remark.", ["One", "Two goes\non here"]),
        (" 9. Nine\n10. Ten\n    1. A part", ["Nine", "Ten\n1. A part"]),
        ("1. Run\n   ```\n   # no heading\n   ```\n2. Two", ["Run\n```\n# no heading\n```", "Two"]),
        ("```\n1. Code\n```\n<!--\n1. Comment\n-->\n3.5 is a number", []),
        ("- A bullet\n  1. Its child\n\n1. Raise the Score 5 times", ["Raise the Score 5 times"]),
    ],
)
def test_plain_numbered_lists_are_parsed(body, found):
    assert parse_entries(format_section(body)) == found


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("# Plan\n1. One", 'no "## Computed Golden Path" section'),
        ("```\n## Computed Golden Path\n```", "has no"),
        (format_section("1. One\n") * 2, "lines 1 and 3"),
        (format_section("1. One\n" * 501), "limit is 500"),
    ],
    ids=["none", "in code", "twice", "too many"],
)
def test_invalid_handoff_is_rejected(text, cause):
    with pytest.raises(InvalidInputError, match=cause):
        parse_entries(text)


def test_run_is_sequential_continues_after_failure_and_reuses_sub_agents(start_swarm):
    swarm = start_swarm("[limits]\nanswer_seconds = 0.2")
    swarm.scripts["One"] = build_script([build_delegation("librarian", "a")])
    swarm.scripts["Two"] = lambda request: (
        finish(request.new_text, success=False)
        if request.reply_count
        else [call("write_file", path="plan.md", content="gone")]
    )
    swarm.scripts["Four"] = build_script([build_delegation("librarian", "b")])
    run = swarm.api.post("agent/runs", text=format_section("1. One\n2. Two\n3.\n4. Four"))["entries"]
    assert run.pop(2)["error"] == "The instruction is empty."
    one, two, four = (swarm.api.wait_for_status(entry["task_id"]) for entry in run)
    assert (one["status"], four["status"]) == ("completed", "completed")
    assert "did not allow" in two["error"]
    assert "marmalade" in (swarm.directory / "plan.md").read_text()
    assert one["ended_at"] <= two["started_at"] <= two["ended_at"] <= four["started_at"]
    assert swarm.list_step_requests("b")[0].reply_count == 1


def test_a_run_needs_the_switch_and_obeys_stop_all(swarm):
    swarm.scripts["One"] = lambda request: HANG
    run = swarm.api.post("agent/runs", text=format_section("1. One\n2. Two"))["entries"]
    wait_until(swarm.model.hanging.is_set)
    swarm.api.post("agent/stop")
    assert [swarm.api.get_task(entry["task_id"])["status"] for entry in run] == ["cancelled"] * 2
    swarm.api.set_channel_switch(False, "swarm")
    assert "Swarm is switched off" in swarm.api.post_expecting_error(
        "agent/runs", 409, text=format_section("1. One")
    )
