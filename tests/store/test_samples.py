"""Databases as releases wrote them. Every later release must open each, so a released one never changes.

After adding a migration, `uv run python -m tests.store.test_samples` writes the new format's sample.
"""

import asyncio
import contextlib
import shutil
import sqlite3
from pathlib import Path

import pytest

from app.protocol.task import AgentRun, InitialPrompt, Step, Task, Usage
from app.protocol.trace import ElementFingerprint, Trace
from app.store.conversations import ConversationRepository
from app.store.database import MIGRATIONS, Database
from app.store.permissions import PermissionRepository
from app.store.ratings import RatingRepository
from app.store.search import TaskSearch
from app.store.tasks import TaskRepository
from app.store.usage import UsageRepository
from tests.support.app import launch_runtime

SAMPLES_DIRECTORY = Path(__file__).with_name("samples")
LATEST_SAMPLE = SAMPLES_DIRECTORY / f"format-{len(MIGRATIONS)}.db"
INSTRUCTION = "Order 绿茶 from Café Müller"


async def populate_database(database):
    conversations, history, permissions = (
        ConversationRepository(database),
        TaskRepository(database),
        PermissionRepository(database),
    )
    usage = Usage(requests=1, input_tokens=900, output_tokens=100, cost=0.5)
    await conversations.open_conversation("window-tea")
    turn = (await conversations.add_message("window-tea", "user", INSTRUCTION, images=(b"image",))).id
    await conversations.add_message("window-tea", "assistant", "On it.", turn=turn)
    await history.claim_turn(turn)
    run = AgentRun(
        id="run", profile="browser", query=INSTRUCTION, tier="frontier", model="large", status="completed"
    )
    task = Task(
        id="tea",
        channel="swarm",
        instruction=INSTRUCTION,
        conversation="window-tea",
        turn=turn,
        agents=(run,),
    )
    history.save_task(
        task.copy_with(
            status="completed",
            result="Ordered.",
            files=("receipt.pdf",),
            usage=usage,
            step_count=1,
            ended_at=task.created_at,
        )
    )
    trace = Trace(moment=1, on=ElementFingerprint(role="button", name="Order", place="main"))
    initial_prompt = InitialPrompt(
        tier="frontier", model="large", system="Work.", tools=({"name": "click"},), messages=(INSTRUCTION,)
    )
    step = Step(number=1, tool="click", arguments={"ref": 3}, summary="Click", ok=True, output="Thanks")
    history.add_step("tea", step.model_copy(update={"trace": trace, "opening": initial_prompt}))
    history.add_screenshot("tea", 1, b"picture")
    await conversations.add_result("window-tea", "tea", "Ordered.", turn)
    history.mark_delivered("tea")
    history.save_task(Task(id="unfinished", channel="browser_use", instruction="Wait", status="running"))
    await RatingRepository(database).set_thumb("tea", "up")
    await permissions.set_switch("swarm_enabled", True)
    await permissions.add_grant("send", "https://shop.example")
    await database.execute_query(
        "INSERT INTO site_secrets (name, site) VALUES ('shop', 'https://shop.example')"
    )
    UsageRepository(database).add_usage("frontier", "large", True, usage)


async def read_schema(database):
    return {row[0]: row[1] for row in await database.execute_query("SELECT name, sql FROM sqlite_schema")}


def test_this_format_has_a_sample():
    assert LATEST_SAMPLE.exists()


@pytest.mark.parametrize("sample", sorted(SAMPLES_DIRECTORY.glob("*.db")), ids=lambda sample: sample.stem)
async def test_sample_migrates_to_the_present_schema_and_loses_nothing(sample, tmp_path):
    with (
        contextlib.closing(Database(shutil.copy(sample, tmp_path / "old"))) as database,
        contextlib.closing(Database(tmp_path / "new")) as fresh,
    ):
        assert await read_schema(database) == await read_schema(fresh), (
            "A migration was changed. Add one instead."
        )
        history = TaskRepository(database)
        task = await history.get_task("tea")
        assert (task.result, task.files, task.usage.cost, task.agents[0].model) == (
            "Ordered.",
            ("receipt.pdf",),
            0.5,
            "large",
        )
        assert [(step.arguments, step.trace.on.name) for step in task.steps] == [({"ref": 3}, "Order")]
        assert await history.get_screenshot("tea", 1) == b"picture"
        assert await history.get_user_message(task) == (INSTRUCTION, (b"image",))
        [(_, openings)] = await history.load_with_initial_prompts(["tea"])
        assert openings[""].tools == ({"name": "click"},)
        assert [found.id for found in await TaskSearch(database).find_tasks("绿茶 cafe", 5)] == ["tea"]
        assert await RatingRepository(database).get_thumb("tea") == "up"
        assert await PermissionRepository(database).list_grants() == [("send", "https://shop.example")]
        assert [row.usage.total_tokens for row in await UsageRepository(database).list_usage(36_500)] == [
            1000
        ]


@pytest.mark.parametrize("sample", sorted(SAMPLES_DIRECTORY.glob("*.db")), ids=lambda sample: sample.stem)
def test_app_starts_on_a_sample(sample, tmp_path, model):
    shutil.copy(sample, tmp_path / "deskhand.db")
    with launch_runtime(tmp_path, model) as api:
        assert api.list_messages("window-tea") == [INSTRUCTION, "On it.", "Ordered."]
        assert [task["status"] for task in api.get("agent/tasks")["tasks"]] == ["failed", "completed"]
        assert api.get("agent/state")["flags"]["swarm_enabled"]


if __name__ == "__main__":
    if LATEST_SAMPLE.exists():
        raise SystemExit(
            f"{LATEST_SAMPLE} exists. Delete it first, but only if its format was never released."
        )
    with contextlib.closing(Database(LATEST_SAMPLE)) as sample_database:
        asyncio.run(populate_database(sample_database))
    with contextlib.closing(sqlite3.connect(LATEST_SAMPLE)) as sample_connection:
        sample_connection.execute("VACUUM")
