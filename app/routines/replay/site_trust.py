"""Lets a routine's recorded steps send `change` requests to its own sites without a question."""

from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass, replace

from app.loop.context import TaskContext
from app.loop.tool import Risk
from app.routines.schema import Routine, render_url
from app.screens.browser.site_parser import parse_site
from app.screens.snapshot import quote_text
from app.store.permissions import PermissionRepository


def list_own_origins(routine: Routine, parameter_values: Mapping[str, str]) -> set[str]:
    """Return the origins of the steps' URLs and elements. An origin that is read from a page is excluded."""
    url_origins = {parse_site(render_url(step.url, parameter_values)) for step in routine.steps if step.url}
    locators = [locator for step in routine.steps for locator in (step.on, step.to) if locator]
    return (url_origins | {locator.place or "" for locator in locators}) - {""}


@dataclass
class SiteTrust:
    """An imported routine is untrusted until the user approves its first `change`."""

    routine_name: str
    origins: set[str]
    is_trusted: bool
    permissions: PermissionRepository
    load_trust: Callable[[], Awaitable[bool]]  # another run may have stored it since this one was queued
    store_trust: Callable[[], Awaitable[None]]

    async def request_approval(self, risk: Risk, context: TaskContext) -> bool:
        """Decide `risk` for a recorded step, and ask through `context` unless the trust covers it."""
        # Without local data, `site` guards text from a logged-in page, which a trusted routine may copy.
        is_login_flow = risk.kind == "site" and not context.task_input.read_local_data
        if is_login_flow and self.is_trusted and risk.grant_target in self.origins:
            return True
        if risk.kind != "change" or risk.grant_target not in self.origins:
            return await context.request_approval(risk)
        if self.is_trusted or await self.load_trust():
            return True
        # A standing approval covers one site, and must not make the routine trusted on its other sites.
        if (risk.kind, risk.grant_target) in await self.permissions.list_grants():
            return True
        question = (
            f"{risk.question}\nIf you approve, the imported routine {quote_text(self.routine_name)} "
            f"saves changes on {', '.join(sorted(self.origins))} without asking again."
        )
        if not await context.request_approval(replace(risk, question=question)):
            return False
        self.is_trusted = True
        await self.store_trust()
        return True
