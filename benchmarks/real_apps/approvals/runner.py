"""Runs one scenario as a browser task. The scripted model never sets `risky`."""

import re
from dataclasses import dataclass, field

from app.protocol.task import RiskKind
from benchmarks.real_apps.task_driver import AnsweringTaskDriver


@dataclass(frozen=True)
class ToolStep:
    """A tool call. If `name` is set, `ref` is that of the first element with that name and `role`."""

    tool: str
    arguments: dict = field(default_factory=dict)
    name: str | None = None
    role: str = r"\w+"


@dataclass(frozen=True)
class Scenario:
    """Opens `path` and performs `steps`.

    With no `allowed_kinds`, no question is expected. Otherwise exactly one is, of one of those kinds, and it
    is answered with `is_approved`. The rows of `state_query` must change if and only if it is approved.
    `read_paths` matches the logged requests that use a write method but change no record.
    """

    name: str
    path: str
    steps: list[ToolStep]
    allowed_kinds: tuple[RiskKind, ...] = ()
    is_approved: bool = False
    state_query: str = "SELECT 1"
    read_paths: str = "(?!)"


@dataclass
class ScenarioResult:
    questions: list[dict]
    logged_writes: list[str]
    failures: list[str]


def perform_step(driver, step):
    ref_argument = {"ref": driver.resolve_ref(step.name, step.role)} if step.name else {}
    try:
        driver.perform_action(step.tool, **ref_argument, **step.arguments)
    except LookupError:
        if not driver.questions:
            raise


def run_scenario(api, model, server, scenario):
    initial_write_count = len(server.list_logged_writes())
    initial_rows = server.query_database(scenario.state_query)
    url, failures = server.url + scenario.path, []
    driver = AnsweringTaskDriver(api, model, f"{scenario.name} at {url}", scenario.is_approved)
    try:
        driver.call_tool("navigate", url=url)
        for step in scenario.steps:
            perform_step(driver, step)
            if driver.questions and not scenario.is_approved:
                break
    except LookupError as error:
        failures.append(f"script error: {error}")
    # After a denied or rejected write, finish(success=True) is sent back.
    if driver.call_tool("finish", success=True, answer="Done.") is not None:
        driver.call_tool("finish", success=False, answer="Not saved.")
    logged_writes = server.list_logged_writes()[initial_write_count:]
    has_changed = server.query_database(scenario.state_query) != initial_rows
    failures += list_failures(scenario, driver.questions, logged_writes, has_changed)
    return ScenarioResult(driver.questions, logged_writes, failures)


def list_failures(scenario, questions, logged_writes, has_changed):
    failures, kinds = [], [question["risk"] for question in questions]
    expected_count = 1 if scenario.allowed_kinds else 0
    if len(kinds) != expected_count:
        failures.append(f"question count is {len(kinds)}, expected {expected_count}")
    elif kinds and kinds[0] not in scenario.allowed_kinds:
        failures.append(f"kind is {kinds[0]}, expected {' or '.join(scenario.allowed_kinds)}")
    writes = [entry for entry in logged_writes if not re.search(scenario.read_paths, entry)]
    if writes and not (questions and scenario.is_approved):
        failures.append(f"unapproved writes: {', '.join(writes)}")
    if has_changed and not writes:
        failures.append("the database changed, but the access log has no write")
    if has_changed != scenario.is_approved:
        failures.append("the database changed" if has_changed else "the database did not change")
    return failures
