"""`deskhand mcp`, with the official client."""

import asyncio
import contextlib
import json
import re

import pytest
from mcp import Client, StdioServerParameters

from tests.e2e.conftest import DESKHAND_EXECUTABLE
from tests.support.model import HANG, call, finish


@pytest.fixture
def connect_client(api):
    @contextlib.asynccontextmanager
    async def open_client():
        command = StdioServerParameters(
            command=DESKHAND_EXECUTABLE, args=["mcp"], env={"DESKHAND_HOME": str(api.home.data_directory)}
        )
        async with Client(command) as client:

            async def call_tool(tool, /, *, fails=False, progress=None, **arguments):
                result = await client.call_tool(tool, arguments, progress_callback=progress)
                assert result.is_error == fails, result
                call_tool.content = result.content
                return result.content[0].text

            call_tool.client = client
            yield call_tool

    return open_client


async def wait_for_pending_request(api):
    while not (waiting := [t for t in api.get("agent/state")["active_tasks"] if t["request"]]):
        await asyncio.sleep(0.01)
    return waiting[0]


async def test_tasks_are_started_watched_and_cancelled_under_the_switches(api, connect_client, model, site):
    model.step = lambda request: (
        HANG if request.task == "Wait" else finish("42") if request.reply_count else [call("read")]
    )
    progress_messages = []

    async def record_progress(completed_count, total, message):
        progress_messages.append(message)

    async with connect_client() as call_tool:
        assert "switched off" in await call_tool(
            "start_task", channel="browser_use", instruction="x", fails=True
        )
        assert "switched off" in await call_tool("browser_navigate", url=site.url, fails=True)
        api.enable_browser()
        assert "'fax' is not one of" in await call_tool(
            "start_task", channel="fax", instruction="x", fails=True
        )
        started = json.loads(await call_tool("start_task", channel="browser_use", instruction="Count"))
        watched = json.loads(await call_tool("watch_task", id=started["id"], progress=record_progress))
        assert (watched["result"], watched["steps"]) == ("42", ["Read part 1 of the page", "Finish"])
        assert progress_messages == watched["steps"]
        task_id = json.loads(await call_tool("start_task", channel="browser_use", instruction="Wait"))["id"]
        assert task_id in await call_tool("get_status")
        assert json.loads(await call_tool("cancel_task", id=task_id))["status"] == "cancelled"


async def test_browser_tools_require_user_approval(api, connect_client, model, site):
    url = site.add_page("/", "<button onclick=\"fetch('/gone')\">Delete</button>")
    api.enable_browser()
    model.models = {}  # the MCP client supplies its own model
    async with connect_client() as call_tool:
        names = {tool.name for tool in (await call_tool.client.list_tools()).tools}
        assert {
            "browser_navigate",
            "browser_click",
            "browser_look",
            "desktop_click",
            "desktop_open_app",
        } <= names
        assert not any("answer" in name or "switch_on" in name for name in names)

        async def call_with_answer(tool, approve, **arguments):
            calling = asyncio.create_task(call_tool(tool, fails=not approve, **arguments))
            api.answer_request((await wait_for_pending_request(api))["id"], approve=approve)
            return await calling

        ref = int(
            re.search(
                r'\[(\d+)\] button "Delete"', await call_with_answer("browser_navigate", True, url=url)
            )[1]
        )
        assert "not of type 'integer'" in await call_tool("browser_click", ref=f"button {ref}", fails=True)
        assert "did not allow" in await call_with_answer("browser_click", False, ref=ref)
        await call_tool("browser_screenshot")
        assert call_tool.content[1].mime_type == "image/jpeg"

        clicking = asyncio.create_task(call_tool("browser_click", ref=ref, fails=True))
        await wait_for_pending_request(api)
        api.post("agent/stop")
        assert "Cancelled" in await clicking
        assert "has not allowed" in await call_with_answer("browser_look", False)
        assert "about:blank" in await call_with_answer("browser_look", True)

        abandoned_call = asyncio.create_task(call_tool("browser_navigate", url=f"{url}gone"))
        task_id = (await wait_for_pending_request(api))["id"]
        abandoned_call.cancel()
        await asyncio.to_thread(api.wait_for_status, task_id, "completed")
        await call_tool("browser_look")
        [last] = api.get("agent/state")["active_tasks"]
    api.wait_for_status(last["id"], "completed")
    assert "/gone" not in site.hits
    assert not model.requests
