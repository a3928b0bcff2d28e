"""`deskhand doctor`: checks the installation, and reports how to fix each failure."""

import asyncio
import contextlib
import sys
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Literal

import anyio

from app.channels.browser import find_browser
from app.config.settings import Settings, load_settings
from app.models.tiers import ModelRegistry, TierModel
from app.protocol.errors import DeskhandError
from app.screens.desktop import readiness
from app.store.database import Database
from app.store.secrets import KEYRING_SERVICE, SecretStore, use_keyring
from app.store.usage import UsageRepository
from app.system.display import has_display
from app.system.paths import AppPaths

Status = Literal["ok", "warning", "problem"]
CHECK_TIMEOUT_SECONDS = 20  # per check; the checks run concurrently
_QT_PROBE_SCRIPT = "from PySide6.QtWidgets import QApplication; QApplication([])"


@dataclass(frozen=True)
class DiagnosticResult:
    name: str
    status: Status
    detail: str


def run_diagnostics(paths: AppPaths) -> list[DiagnosticResult]:
    try:
        settings = load_settings(paths.config)
    except DeskhandError as error:
        return [DiagnosticResult("settings", "problem", str(error))]
    settings_detail = (
        str(paths.config) if paths.config.exists() else f"The defaults; there is no {paths.config}"
    )
    with contextlib.closing(Database(Path(":memory:"))) as database:
        return [
            DiagnosticResult("settings", "ok", settings_detail),
            *asyncio.run(_run_checks(settings, database)),
        ]


async def _run_checks(settings: Settings, database: Database) -> list[DiagnosticResult]:
    models = ModelRegistry(settings, SecretStore(database), UsageRepository(database))
    is_display_optional = settings.browser.headless or settings.browser.cdp_url
    try:
        return await asyncio.gather(
            *(_run_check(f"{tier} model", _check_model(model)) for tier, model in models.tiers.items()),
            _run_check("browser", _run_in_thread(partial(find_browser, settings.browser))),
            _run_check("display", _check_display(), "warning" if is_display_optional else "problem"),
            _run_check(
                "desktop", _check_desktop(models.get_role_model("desktop")), "warning"
            ),  # optional channel
            _run_check(
                "keyring", _check_keyring(), "warning"
            ),  # a model that needs a key fails its own check
        )
    finally:
        await models.close_connections()


async def _run_check(
    name: str, check: Awaitable[str], failure_status: Status = "problem"
) -> DiagnosticResult:
    try:
        async with asyncio.timeout(CHECK_TIMEOUT_SECONDS):
            return DiagnosticResult(name, "ok", await check)
    except TimeoutError:
        message = f"Not checked: it gave no answer in {CHECK_TIMEOUT_SECONDS:g} seconds."
        return DiagnosticResult(
            name, failure_status, f"{message} If the system asks for a password, give it and try again."
        )
    except DeskhandError as error:
        return DiagnosticResult(name, failure_status, str(error))


async def _run_in_thread[T](operation: Callable[[], T]) -> T:
    """Unlike `asyncio.to_thread`, this does not delay process exit if `operation` never returns."""
    return await anyio.to_thread.run_sync(operation, abandon_on_cancel=True)


async def _check_model(model: TierModel) -> str:
    info = await model.refresh_info()
    traits = ["in the cloud" if info.cloud else "local", f"{info.context:,} tokens of context"]
    return f"{info.name} ({', '.join(traits + ['sees images'] * info.vision)})"


async def _check_display() -> str:
    if not has_display():
        raise DeskhandError(
            "There is no display. Run Deskhand in a desktop session, "
            "or use `deskhand serve` with DESKHAND_HEADLESS=1."
        )
    # Qt aborts the process if it cannot initialize, so probe it in a subprocess.
    process = await anyio.run_process([sys.executable, "-c", _QT_PROBE_SCRIPT], check=False)
    if process.returncode:
        lines = process.stderr.decode(errors="replace").splitlines()
        error_line = next((line for line in lines if line.startswith(("qt.", "ImportError"))), "")
        raise DeskhandError(
            f"Windows cannot open ({error_line}). Check DISPLAY; on Debian and Ubuntu, "
            "`python installer/bootstrap.py run` installs the missing libraries."
        )
    return "Windows can open"


async def _check_desktop(model: TierModel) -> str:
    has_vision = True
    with contextlib.suppress(DeskhandError):  # _check_model reports this error
        has_vision = (await model.get_info()).vision
    if limitation := await _run_in_thread(partial(readiness.check_desktop, vision=has_vision)):
        raise DeskhandError(limitation)
    text_only_note = "; the model sees no images, so only those that describe their controls"
    return f"Programs can be read and used{'' if has_vision else text_only_note}"


async def _check_keyring() -> str:
    await use_keyring(lambda keyring: keyring.get_password(KEYRING_SERVICE, "doctor"))
    return str(await use_keyring(lambda keyring: keyring.get_keyring().name))
