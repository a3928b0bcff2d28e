"""Kills a server's processes if Deskhand is killed. A busy server may never detect EOF on stdin."""

import asyncio
import contextlib
import os
import subprocess
from collections.abc import AsyncIterator

import anyio

# `read` fails only if this process has died. The sleep lets a server exit cleanly first.
_WATCHDOG_SCRIPT = 'read -r _ || { sleep 1; kill -s KILL -- "-$1"; }'


@contextlib.asynccontextmanager
async def kill_on_parent_exit(process_group_id: int) -> AsyncIterator[None]:
    """Kill `process_group_id` if this process dies. On Windows, the SDK's job object already does so."""
    if os.name == "nt":
        yield
        return
    with anyio.CancelScope(shield=True):
        watchdog = await asyncio.create_subprocess_exec(
            *("/bin/sh", "-c", _WATCHDOG_SCRIPT, "deskhand-tether", str(process_group_id)),
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            cwd="/",
            env={"PATH": os.defpath},
            start_new_session=True,  # signals sent to Deskhand's terminal must not reach it
        )
    try:
        yield
    finally:
        with anyio.CancelScope(shield=True):
            await watchdog.communicate(b"\n")
