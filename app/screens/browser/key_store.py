"""Lets the browser encrypt its cookies with a key from the system's key store.

Playwright's default arguments select a constant key on Linux and macOS. Windows always uses DPAPI.
"""

import asyncio
import ctypes
import logging
import sys
from typing import Any

lazy from jeepney import DBusAddress, DBusErrorResponse, Properties
lazy from jeepney.io.blocking import open_dbus_connection
lazy from jeepney.wrappers import unwrap_msg

from app.protocol.errors import DeskhandError
from app.store.secrets import use_keyring

log = logging.getLogger(__name__)
PROBE_TIMEOUT_SECONDS = 5
CONSTANT_KEY_ARGUMENTS = ["--password-store=basic", "--use-mock-keychain"]
# Chromium would choose by desktop environment, and use the constant key on one that it does not know.
KEY_STORE_ARGUMENTS = ["--password-store=gnome-libsecret"] if sys.platform == "linux" else []


async def is_key_store_unlocked() -> bool:
    """Never prompts. With a locked key store, the browser would load no page until it is unlocked."""
    try:
        return await asyncio.wait_for(use_keyring(_is_unlocked), PROBE_TIMEOUT_SECONDS)
    except DeskhandError, TimeoutError:
        return False


def _is_unlocked(keyring: Any) -> bool:
    backend = keyring.get_keyring()
    modules = {type(candidate).__module__ for candidate in getattr(backend, "backends", [backend])}
    if "keyring.backends.macOS" in modules:
        return _is_keychain_unlocked()
    return "keyring.backends.SecretService" in modules and _is_secret_service_unlocked()


def _is_keychain_unlocked() -> bool:
    security = ctypes.CDLL("/System/Library/Frameworks/Security.framework/Security")
    status, unlocked_flag = ctypes.c_uint32(), 1  # kSecUnlockStateStatus
    return security.SecKeychainGetStatus(None, ctypes.byref(status)) == 0 and bool(
        status.value & unlocked_flag
    )


def _is_secret_service_unlocked() -> bool:
    collection = DBusAddress(
        "/org/freedesktop/secrets/aliases/default",
        "org.freedesktop.secrets",
        "org.freedesktop.Secret.Collection",
    )
    try:
        with open_dbus_connection() as connection:
            request = Properties(collection).get("Locked")
            [(_, is_locked)] = unwrap_msg(
                connection.send_and_get_reply(request, timeout=PROBE_TIMEOUT_SECONDS)
            )
    except (DBusErrorResponse, OSError) as error:
        log.info("The Secret Service has no usable default collection: %s", error)
        return False
    return not is_locked
