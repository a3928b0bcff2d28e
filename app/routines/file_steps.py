"""Turns a routine's file steps into tool calls, in which a value from a page is only ever part of a name."""

import re
from collections.abc import Collection
from typing import cast

from app.channels.channel import ScreenTools
from app.channels.dependencies import Dependencies
from app.loop.context import TaskContext
from app.loop.redaction import map_text
from app.loop.tool import ToolError
from app.loop.tool_executor import ToolExecutor
from app.mcp.file_tools import FileTools
from app.models.model import Json, ToolCall
from app.protocol.task import CallStatus, Usage
from app.routines.schema import RoutineStep
from app.screens.lists import ListLocator
from app.screens.matching import resolver, templates
from app.screens.snapshot import Element, quote_text
from app.system.file_names import sanitize_file_name
lazy from app.screens.browser.tools import BrowserTools

_WRITING_STEPS = ("extract_table", "save_download", "move_file", "append_row")
_SEPARATOR = re.compile(r"([/\\])")


def render_path(
    pattern: str, values: templates.Values, parameter_names: Collection[str], *, is_existing: bool = False
) -> str:
    """Render `pattern`, so that no value adds a path component or names a parent directory or a device.

    A parameter that is the whole first component is the user's own path. For a file that `is_existing`,
    a parameter is kept as it is, so that it can match any name.
    """
    components = _SEPARATOR.split(pattern)
    for index, component in enumerate(components):
        names = templates.list_variable_names(component)
        if empty_names := [name for name in names if not values.get(name, "").strip()]:
            raise ToolError(
                f"The path {quote_text(pattern)} needs a value for {{{empty_names[0]}}}, which is empty."
            )
        text = templates.render_template(component, values)
        are_parameters = set(names) <= set(parameter_names)
        if not names or (are_parameters and index == 0 and component == f"{{{names[0]}}}"):
            components[index] = text
        elif are_parameters and is_existing:
            if ".." in _SEPARATOR.split(text):
                raise ToolError(f"{quote_text(text)} leads out of the directory of {quote_text(pattern)}.")
            components[index] = text
        else:
            text = templates.render_template(
                component, values, lambda value: value if value.strip(". ") else "_"
            )
            components[index] = re.sub(r"^~", "_", sanitize_file_name(text))
    return "".join(components)


def build_file_arguments(
    step: RoutineStep, values: templates.Values, parameter_names: Collection[str]
) -> Json:
    """Return the tool arguments that come from `path`, `source`, `cells` and `sheet`."""

    def render_step_path(pattern: str) -> str:
        return render_path(pattern, values, parameter_names, is_existing=step.do not in _WRITING_STEPS)

    if step.path is None:
        return {}
    path = map_text(step.path, render_step_path)
    if step.do == "move_file":
        # A fixed name is meant to be replaced. Names that come from values must not replace each other.
        keep_both = bool(templates.list_variable_names(str(step.path)))
        source = render_path(step.source or "", values, parameter_names, is_existing=True)
        return {"source": source, "destination": path, "keep_both": keep_both}
    if step.do == "append_row":
        cells = {
            templates.render_template(heading, values): templates.render_template(pattern, values)
            for heading, pattern in (step.cells or {}).items()
        }
        return {"path": path, "cells": cells, "sheet": templates.render_template(step.sheet or "", values)}
    return {"path": path}


async def resolve_export_elements(
    step: RoutineStep, tools: ScreenTools, values: templates.Values
) -> dict[str, Element]:
    """Return the elements for the refs of an `extract_table` step. Raises NoMatchError with no list."""
    locator, screen = step.table or ListLocator(), tools.observation_tools.screen
    await cast("BrowserTools", tools).open_pager(locator=locator).locate_list()
    elements = {"ref": Element(locator, "table", "")}
    if step.next:  # a list that fits on one page may have no pager, and a long one may have two
        snapshot = await screen.take_snapshot(full_page=True)
        if matches := await resolver.find_elements(screen, snapshot, step.next, values):
            elements["next_ref"] = matches[-1]
    return elements


async def run_file_step(
    step: RoutineStep,
    values: templates.Values,
    context: TaskContext,
    dependencies: Dependencies,
    parameter_names: Collection[str] = (),
) -> str:
    """Run a `move_file` or `append_row` step, which needs no screen. Raises ToolError."""
    tools = FileTools(dependencies.builtin_servers, dependencies.settings, context).list_tools()
    call = ToolCall(step.do, build_file_arguments(step, values, parameter_names))
    while (
        result := await ToolExecutor(context, tools).execute_call(call, Usage())
    ).status is CallStatus.PAUSED:
        pass
    if not result.ok:
        raise ToolError(result.text)
    return result.text
