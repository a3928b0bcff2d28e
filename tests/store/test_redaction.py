import asyncio
import contextlib
import sys
import time

import pytest

from app.protocol.task import Task
from app.store.conversations import ConversationRepository
from app.store.database import Database
from app.store.redaction import RedactionRule, redact_values
from app.store.tasks import TaskRepository
from app.system.paths import AppPaths

BANK, SHOP = "https://bank.example", "https://shop.example"
IBAN, CARD = "DE89370400440532013000", "4111111111111111"


def redact_value(value, text, sites=None, name="s"):
    rule = RedactionRule(value, "{{secret:" + name + "}}", frozenset([BANK]))
    return redact_values(text, [rule], sites)


@pytest.mark.parametrize(
    ("value", "printed"),
    [
        *(
            (IBAN, separator.join(["DE89", "3704", "0044", "0532", "0130", "00"]))
            for separator in " \xa0\u202f-–\n"
        ),
        (IBAN, "de89 3704 0044 0532 0130 00"),
        (IBAN, "DE89%203704%200044%200532%200130%2000"),
        ("de89 3704 0044 0532 0130 00", IBAN),
        ("GB29NWBK60161331926819", "gb29 nwbk 6016 1331 9268 19"),
        (CARD, "4111 - 1111 - 1111 - 1111"),
        (CARD, "4111+1111+1111+1111"),
        ("3782-822463-10005", "3782 822463 10005"),
        ("tr0ub4dor&3", "TR0UB4DOR&3"),
        (" pass phrase", "%20pass%20phrase"),
        ("ünïcode-9", "%C3%BCn%C3%AFcode-9"),
    ],
)
def test_distinctive_value_is_redacted_in_any_format_on_any_site(value, printed):
    assert redact_value(value, f"Value: {printed}, saved", [SHOP]) == "Value: {{secret:s}}, saved"


def test_truncated_value_is_redacted():
    assert redact_value("tr0ub4dor&3", "Log in with tr0ub4d…") == "Log in with {{secret:s}}…"
    assert redact_value(CARD, "Pay with 4111 1111 11…") == "Pay with {{secret:s}}…"


@pytest.mark.parametrize(
    ("value", "text", "sites"),
    [
        ("4821", "Invoice 74821, 48210, A4821, 4821.50, 1,4821 and 2024-4821", [BANK]),
        ("4821", '[4821] button "Pay"', [BANK]),
        ("4821", "Invoice 4821", [SHOP]),
        ("4821", f"Page at {SHOP}/find?invoice=4821", [BANK]),
        ("4821", f"Pay invoice 4821 on {SHOP}", None),
        ("4821", "Find invoice 4821 in my files", None),
        ("admin", f"administrator at {BANK}/admin", [BANK]),
        ("admin", "Ask an admin", [SHOP]),
        (CARD, f"Parcel 9{CARD}7, card ending in 1111", [BANK]),
    ],
)
def test_unrelated_text_is_unchanged(value, text, sites):
    assert redact_value(value, text, sites) == text


@pytest.mark.parametrize(
    ("text", "sites"),
    [
        ("You entered 4821.", [BANK]),
        (f"{BANK}/in?p=4821&next=1", []),
        ("PIN: 4821", [SHOP]),
        ("My PIN for the bank is 4821", None),
        ("密码是4821", None),
        ("Log in to bank.example with 4821", None),
        ("4821", None),
    ],
)
def test_common_value_is_redacted_where_the_context_identifies_it(text, sites):
    assert redact_value("4821", text, sites) == text.replace("4821", "{{secret:s}}")


@pytest.mark.parametrize(
    ("name", "value"), [("router-admin", "admin"), ("shop", "secret"), ("a", "secret:a")]
)
def test_placeholders_stay_intact(name, value):
    expected = "{{secret:" + name + "}} {{secret:other}} {{secret:" + name + "}}"
    redacted = redact_value(value, value + " {{secret:other}} {{secret:" + name + "}}", [BANK], name)
    assert redacted == expected == redact_value(value, redacted, [BANK], name)


def test_deleting_removes_the_bytes_from_every_database_file(tmp_path):
    def read_files():
        return b"".join(path.read_bytes() for path in tmp_path.iterdir())

    async def check_deletion(database):
        history, conversations = TaskRepository(database), ConversationRepository(database)
        tasks = [Task(channel="browser_use", instruction=f"Use marker-{n}-end") for n in range(40)]
        tasks[0] = tasks[0].copy_with(instruction="Use marker-0-end жщю")  # one trigram of the search index
        for task in tasks:
            history.save_task(task)
        for index, task in enumerate(tasks):
            history.save_task(
                task.copy_with(status="completed", result="x" * 97 * (index % 9), ended_at=time.time())
            )
        await conversations.open_conversation("chat")
        await conversations.add_message("chat", "user", "Use chat-marker")
        await conversations.delete_conversation("chat")
        assert b"chat-marker" not in read_files()
        for index, task in enumerate(tasks):
            assert f"marker-{index}-end".encode() in read_files()
            await history.delete_task(task.id)
            assert f"marker-{index}-end".encode() not in read_files()
            assert "щю".encode() not in read_files()

    with contextlib.closing(Database(tmp_path / "deskhand.db")) as database:
        asyncio.run(check_deletion(database))


@pytest.mark.skipif(sys.platform == "win32", reason="POSIX permissions")
@pytest.mark.parametrize(("mode", "expected_mode"), [(0o755, 0o700), (0o1777, 0o1777)])
def test_existing_home_directory_becomes_private(tmp_path, mode, expected_mode):
    home = AppPaths(tmp_path)
    tmp_path.chmod(mode)
    for path in (home.config, home.log, tmp_path / "memory.db"):
        path.touch()
        path.chmod(0o644)
    home.create_data_directory()
    with contextlib.closing(Database(home.database)):
        assert {path.stat().st_mode & 0o777 for path in tmp_path.iterdir()} == {0o600}
    assert tmp_path.stat().st_mode & 0o7777 == expected_mode
