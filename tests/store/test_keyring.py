import contextlib
import subprocess
import sys

import keyring
import keyring.backends.null

from app.store.database import Database
from app.store.secrets import SecretStore, has_keyring

BLOCKING_KEYRING_SCRIPT = """
import asyncio, threading, keyring, keyring.backend
from app.store.secrets import use_keyring

class Prompting(keyring.backend.KeyringBackend):
    priority, get_password, set_password = 1, None, None

async def main():
    keyring.set_keyring(Prompting())
    asked = threading.Event()
    waiting = asyncio.create_task(use_keyring(lambda _: asked.set() or threading.Event().wait()))
    await asyncio.to_thread(asked.wait)

asyncio.run(main())
"""


def test_unanswered_keyring_prompt_does_not_block_exit():
    subprocess.run([sys.executable, "-c", BLOCKING_KEYRING_SCRIPT], check=True, timeout=60)


async def test_null_keyring_is_reported_as_unavailable(fresh_keyring):
    fresh_keyring.get_password = None  # the check must not unlock the keyring
    assert await has_keyring()
    keyring.set_keyring(keyring.backends.null.Keyring())
    assert not await has_keyring()


async def test_secret_replaced_by_another_process_is_redacted_after_reload(tmp_path):
    with contextlib.closing(Database(tmp_path / "db")) as database:
        app, command_line = SecretStore(database), SecretStore(database)
        for value in ("first-value", "second-value"):
            await command_line.add_site_secret("shop", "shop.example", value)
            await app.load_site_secrets()
            assert app.redact_text(f"It is {value}") == "It is {{secret:shop}}"
