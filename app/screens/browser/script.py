"""Builds the page script from resources/page, and calls its commands."""

import json
import re
from functools import cache
from typing import Any

from playwright.async_api import ElementHandle, Frame

import resources
from app.loop.tool import ElementNotReadyError, ToolError
from app.screens.browser.evaluation import create_selector, evaluate_expression
from app.screens.browser.member_access import rewrite_member_access

_SCRIPT_NAMES = (
    *("activity_tracker", "request_tracker", "composed_tree", "accessibility", "snapshot", "element_context"),
    *("actions", "recorder", "pdf", "print", "write_guard"),
    *("list_finder", "list_reader", "list_controls", "list_pager"),
)
# Slicing a JavaScript string can split a surrogate pair, and a lone surrogate cannot be encoded as UTF-8.
_LONE_SURROGATE = re.compile(r"(?<!\\)((?:\\\\)*)\\ud[89a-f][0-9a-f]{2}")


@cache
def build_source() -> str:
    concatenated = "\n".join(resources.read_text(f"page/{name}.js") for name in _SCRIPT_NAMES)
    body, member_names, identifiers = rewrite_member_access(concatenated)
    names = sorted(member_names)
    # `with` resolves each global to its original value, also where the page has replaced or redeclared it.
    return f"""(() => {{
        if (window.__deskhand) return;
        const captureBuiltins = {resources.read_text("page/builtins.js")};
        const captured = captureBuiltins({json.dumps(names)}, {json.dumps(sorted(identifiers))});
        with (captured.globals) (({{ {", ".join(f"{name}: ${name}" for name in names)} }}) => (() => {{
            "use strict";
            {body}
        }})())(captured.symbols);
    }})()"""


def strip_lone_surrogates(json_text: str) -> str:
    return _LONE_SURROGATE.sub(r"\1", json_text) if "\\ud" in json_text else json_text


async def run_command(frame: Frame, command: str, **request: object) -> Any:
    expression = f"window.__deskhand?.run({json.dumps(command)}, {json.dumps(request)})"
    if (response := await evaluate_expression(frame, expression)) is None:
        await evaluate_expression(
            frame, build_source()
        )  # the document loaded before the init script was registered
        response = await evaluate_expression(frame, expression)
    reply = json.loads(strip_lone_surrogates(response))
    if "notReady" in reply:
        raise ElementNotReadyError(f"The element {reply['notReady']}.")
    return reply["value"]


async def get_selector(frame: Frame, element_id: int, document: str) -> str:
    return await create_selector(frame, f"window.__deskhand.element({element_id}, {json.dumps(document)})")


async def get_element_handle(frame: Frame, element_id: int, document: str) -> ElementHandle:
    if not (element := await frame.query_selector(await get_selector(frame, element_id, document))):
        raise ToolError("The element is stale: it is no longer on the page.")
    return element
