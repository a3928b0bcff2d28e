import contextlib
import time

import pytest
from hypothesis import given
from hypothesis import strategies as st

from app.protocol.errors import SizeLimitError
from app.protocol.task import InitialPrompt, Step, Task
from app.store.conversations import ConversationRepository
from app.store.database import Database
from app.store.ratings import RatingRepository
from app.store.retention import BATCH_SIZE, SECONDS_PER_DAY, delete_expired_rows
from app.store.search import TaskSearch
from app.store.tasks import TaskRepository
from app.system.text import normalize_for_search

TASK_TABLES = ("tasks", "task_words", "steps", "pictures", "openings", "ratings")
CONVERSATION_TABLES = ("conversations", "messages", "images")


@pytest.fixture
def database(tmp_path):
    with contextlib.closing(Database(tmp_path / "db")) as opened:
        yield opened


def store_task(database, instruction, **fields):
    history, task = TaskRepository(database), Task(channel="browser_use", instruction=instruction)
    history.save_task(task)
    history.save_task(task := task.copy_with(**{"status": "completed", "ended_at": time.time(), **fields}))
    history.mark_delivered(task.id)
    return task


async def count_rows(database, tables):
    return [(await database.execute_query(f"SELECT count(*) FROM {table}"))[0][0] for table in tables]


async def test_search_normalizes_case_accents_and_punctuation(database):
    tasks = {
        "cafe": store_task(database, "Book the Café  Müller\non Straße 5", result="It’s 100% booked"),
        "train": store_task(database, "买一张去北京的火车票", files=("/tickets/G12.pdf",)),
        "hello": store_task(database, "قل مَرْحَبًا", status="failed", error="No route to host"),
    }
    expected = {
        "": "hello train cafe",
        "CAFE muller": "cafe",
        "cafe\u0301 strasse": "cafe",
        "“müller on”": "cafe",
        '"on müller"': "",
        "it's 0% ": "cafe",
        "北京": "train",
        "火车票　京": "train",
        "ｇ１２.pdf": "train",
        "مرحبا": "hello",
        "host": "hello",
        "book host": "",
        "book OR host": "",
        'book* " NEAR( _': "",
    }
    search, names = TaskSearch(database), {task.id: name for name, task in tasks.items()}
    for query, matches in expected.items():
        assert " ".join(names[row.id] for row in await search.find_tasks(query, 9)) == matches, query
    for query in ("", "o"):
        assert [row.id for row in await search.find_tasks(query, 9, status="failed")] == [tasks["hello"].id]
    with pytest.raises(SizeLimitError):
        await search.find_tasks("x" * 501, 9)


@pytest.mark.parametrize("query", ["", "jo", "job"])
async def test_pagination_returns_each_task_once(database, query):
    ids = [store_task(database, f"Job {number}").id for number in range(25)]
    matches = []
    while page := await TaskSearch(database).find_tasks(
        query, 10, before=matches[-1].position if matches else None
    ):
        matches += page
    assert [row.id for row in matches] == ids[::-1]


async def test_any_instruction_finds_its_own_task(database):
    texts = []
    given(st.text(min_size=1, max_size=20))(lambda text: texts.append(text))()
    for text in texts:
        task = store_task(database, text)
        assert [row.id for row in await TaskSearch(database).find_tasks(text, 1)] == [task.id], (
            normalize_for_search(text)
        )


async def test_deleting_a_task_removes_all_related_rows(database):
    history = TaskRepository(database)
    initial_prompt = InitialPrompt(tier="local", model="m", system="", messages=())
    tasks = [store_task(database, name) for name in ("Keep", "Drop")]
    for task in tasks:
        history.add_step(
            task.id, Step(number=1, tool="t", summary="", ok=True, output="", opening=initial_prompt)
        )
        history.add_screenshot(task.id, 1, b"jpeg")
        await RatingRepository(database).set_thumb(task.id, "up")
    await history.delete_task(tasks[1].id)
    history.add_screenshot(tasks[1].id, 2, b"late")
    assert await count_rows(database, TASK_TABLES) == [1] * len(TASK_TABLES)
    assert await history.get_screenshot(tasks[0].id, 1) == b"jpeg"


async def test_expiry_deletes_only_old_finished_tasks(database):
    history, conversations, now = TaskRepository(database), ConversationRepository(database), time.time()
    ended = [store_task(database, "Old") for _ in range(BATCH_SIZE + 1)]
    history.add_screenshot(ended[0].id, 1, b"jpeg")
    await conversations.open_conversation("c")
    await conversations.add_message("c", "user", "Hello", images=(b"png",))
    running = store_task(database, "Running", status="running", ended_at=None)
    later = store_task(database, "Later", ended_at=now + 20 * SECONDS_PER_DAY)

    await delete_expired_rows(database, None, now + 6 * SECONDS_PER_DAY)
    assert await history.list_screenshot_steps(ended[0].id) == [1]
    await delete_expired_rows(database, None, now + 9999 * SECONDS_PER_DAY)
    await delete_expired_rows(database, 30, now + 29 * SECONDS_PER_DAY)
    assert await count_rows(database, ("pictures", "tasks", *CONVERSATION_TABLES)) == [
        0,
        BATCH_SIZE + 3,
        1,
        1,
        1,
    ]
    await delete_expired_rows(database, 30, now + 31 * SECONDS_PER_DAY)
    assert [task.id for task in await history.list_recent_tasks(9, None, steps=False)] == [
        later.id,
        running.id,
    ]
    assert await count_rows(database, CONVERSATION_TABLES) == [0, 0, 0]
