import asyncio
import contextlib
import socket
import sys

import psutil
import pytest
import uvicorn
from starlette.datastructures import Headers
from starlette.responses import Response

from app.mcp.client.connection import McpConnection
from app.mcp.client.records import HttpTarget, InProcessTarget, ServerError, StdioTarget
from app.mcp.client.tool_adapter import sanitize_tool_name
from tests.support import trial_server
from tests.support.app import have_all_exited, wait_until
from tests.support.mcp_servers import install_reference_server

TRIAL_SERVER = StdioTarget(sys.executable, [trial_server.__file__])


def open_connection(target, **options):
    class ClosableConnection(McpConnection):
        aclose = McpConnection.close_connection

    return contextlib.aclosing(ClosableConnection("Trial", target, **options))


async def get_server_process(connection):
    return psutil.Process(int((await connection.call_tool("get_pid", {})).text))


async def start_call(connection, tool, **arguments):
    progress_reports = asyncio.Queue()
    call = asyncio.create_task(
        connection.call_tool(tool, arguments, 60, lambda *report: progress_reports.put_nowait(report))
    )
    assert await progress_reports.get() == (0.5, "Half way")
    return call


async def cancel_call(call):
    call.cancel()
    with pytest.raises(asyncio.CancelledError):
        await call


@contextlib.asynccontextmanager
async def over_http(transport="http"):
    inner = trial_server.server.sse_app() if transport == "sse" else trial_server.server.streamable_http_app()

    async def require_token(scope, receive, send):
        is_authorized = scope["type"] != "http" or Headers(scope=scope).get("authorization") == "Bearer right"
        await (inner if is_authorized else Response(status_code=401))(scope, receive, send)

    with socket.create_server(("127.0.0.1", 0)) as listener:
        url = f"http://127.0.0.1:{listener.getsockname()[1]}/{'sse' if transport == 'sse' else 'mcp'}"
        server = uvicorn.Server(uvicorn.Config(require_token, log_config=None, ws="none"))
        server_task = asyncio.create_task(server.serve([listener]))
        yield url
        server.should_exit = True
        await server_task


@pytest.mark.parametrize("transport", ["in process", "stdio", "http", "sse"])
async def test_calls_progress_cancel_and_timeouts_work_on_each_transport(transport, tmp_path):
    async with contextlib.AsyncExitStack() as stack:
        target = TRIAL_SERVER if transport == "stdio" else InProcessTarget(lambda: trial_server.server)
        if transport in ("http", "sse"):
            target = HttpTarget(await stack.enter_async_context(over_http(transport)), "right")
        connection = await stack.enter_async_context(open_connection(target))
        sums = await asyncio.gather(*(connection.call_tool("add", {"a": n, "b": 1}) for n in range(5)))
        assert [result.text for result in sums] == list("12345")
        tools = {tool.name: tool for tool in await connection.list_tools()}
        assert tools["add"].read_only and not tools["write"].read_only
        refused = await connection.call_tool("raise_tool_error", {})
        assert not refused.ok and "Not today." in refused.text
        await cancel_call(await start_call(connection, "wait", mark=str(tmp_path / "mark")))
        await asyncio.to_thread(wait_until, (tmp_path / "mark").exists)
        with pytest.raises(ServerError, match=r"did not finish exceed_timeout within 0\.1 seconds"):
            await connection.call_tool("exceed_timeout", {}, 0.1)


async def test_wrong_token_and_unreachable_url_are_reported():
    async with over_http() as url:
        for target, expected_error in (
            (HttpTarget(url, "wrong"), "refused the token"),
            (HttpTarget(url), "cannot sign in with OAuth"),
            (HttpTarget(f"{url}x", "right"), "answered HTTP 404"),
        ):
            async with open_connection(target) as connection:
                with pytest.raises(ServerError, match=expected_error):
                    await connection.list_tools()
    async with open_connection(HttpTarget(url)) as connection:
        with pytest.raises(ServerError, match="is not answering"):
            await connection.list_tools()


async def test_crash_fails_the_call_with_stderr_and_the_next_call_restarts():
    async with open_connection(TRIAL_SERVER) as connection:
        with pytest.raises(ServerError, match=r"(?s)stopped unexpectedly.*Out of cheese"):
            await connection.call_tool("crash_server", {})
        first, link = await get_server_process(connection), await connection.get_session()
        first.kill()
        await link.wait_until_stopped()  # the exit is detected without a pending call
        second = await get_server_process(connection)
    assert first.pid != second.pid and have_all_exited([second])
    with pytest.raises(ServerError, match="closed"):
        await connection.list_tools()


@pytest.mark.skipif(not psutil.POSIX, reason="On Windows the SDK's job object replaces the watchdog.")
async def test_watchdog_monitors_the_server_process():
    async with open_connection(TRIAL_SERVER) as connection:
        server = await get_server_process(connection)
        watched = [child.cmdline()[-2:] for child in psutil.Process().children() if child != server]
        assert ["deskhand-tether", str(server.pid)] in watched


async def test_server_that_ignores_cancellation_is_terminated_after_other_calls(tmp_path):
    async with open_connection(TRIAL_SERVER) as connection:
        process, link = await get_server_process(connection), await connection.get_session()
        with link.hold_reference():
            await cancel_call(await start_call(connection, "ignore_cancellation"))
            assert await get_server_process(connection) == process
        await link.wait_until_stopped()
        assert have_all_exited([process])


async def test_server_that_supports_cancellation_is_reused_unless_it_hangs(tmp_path):
    async with open_connection(
        StdioTarget(TRIAL_SERVER.command, TRIAL_SERVER.args, obeys_cancel=True)
    ) as connection:
        process, link = await get_server_process(connection), await connection.get_session()
        await cancel_call(await start_call(connection, "wait", mark=str(tmp_path / "mark")))
        assert await get_server_process(connection) == process
        call = await start_call(connection, "ignore_cancellation", block=True)
        with pytest.raises(ServerError, match="did not finish"):
            while True:
                await connection.call_tool("get_pid", {}, 0.5)
        await cancel_call(call)
        assert "no longer answered" in str(await link.wait_until_stopped()) and have_all_exited([process])


@pytest.mark.parametrize(
    ("program", "start_seconds", "expected_error"),
    [
        (StdioTarget("no-such-program"), 60, 'Cannot run "no-such-program"'),
        (
            StdioTarget(sys.executable, ["-c", "import no_such_module"]),
            60,
            "No module named 'no_such_module'",
        ),
        (
            StdioTarget(sys.executable, ["-c", "import sys; sys.stdin.read()"]),
            0.3,
            "did not start within 0.3",
        ),
    ],
)
async def test_server_startup_error_names_the_cause(program, start_seconds, expected_error):
    async with open_connection(program, start_timeout=start_seconds) as connection:
        with pytest.raises(ServerError, match=expected_error):
            await connection.list_tools()


async def test_node_server_that_cannot_start_shows_the_cause_not_the_stack():
    async with open_connection(
        StdioTarget(install_reference_server("everything").command, ["absent.js"])
    ) as connection:
        with pytest.raises(ServerError, match="Cannot find module"):
            await connection.list_tools()


async def test_reference_server_gives_text_images_and_progress():
    async with open_connection(install_reference_server("everything")) as connection:
        assert "你好" in (await connection.call_tool("echo", {"message": "你好"})).text
        assert (await connection.call_tool("get-tiny-image", {})).images[0].startswith(b"\x89PNG")
        fractions = []
        await connection.call_tool(
            "trigger-long-running-operation",
            {"duration": 0.4, "steps": 4},
            on_progress=lambda fraction, _: fractions.append(fraction),
        )
        assert fractions[0] == 0.25 and fractions == sorted(fractions)


async def test_progress_is_throttled_and_the_last_report_is_delivered():
    async with open_connection(InProcessTarget(lambda: trial_server.server)) as connection:
        progress_reports = []
        call = asyncio.create_task(
            connection.call_tool(
                "report_progress_burst", {}, 60, lambda fraction, _: progress_reports.append(fraction)
            )
        )
        await asyncio.to_thread(wait_until, lambda: progress_reports[-1:] == [1])
        await cancel_call(call)
    assert len(progress_reports) < 500


def test_sanitized_tool_names_are_valid_and_distinct():
    names = {sanitize_tool_name(name) for name in ("a.b", "a_b", "a/b", "天气", "时间", "x" * 70, "x" * 71)}
    assert len(names) == 7 and all(name.isascii() and len(name) <= 64 for name in names)
