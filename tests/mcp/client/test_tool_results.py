"""How an MCP tool's result becomes the text that the model and the user read."""

import contextlib
import sys

import pytest
from mcp.server import MCPServer
from PIL import Image

from app.mcp.client.connection import McpConnection
from app.mcp.client.records import InProcessTarget, StdioTarget
from tests.support import raw_result_server
from tests.support.mcp_servers import install_reference_server

RAW_SERVER = StdioTarget(sys.executable, [raw_result_server.__file__])


@contextlib.asynccontextmanager
async def open_connection(target):
    connection = McpConnection("Server", target)
    try:
        yield connection
    finally:
        await connection.close_connection()


def build_result(*texts, **fields):
    return {"content": [{"type": "text", "text": text} for text in texts], **fields}


@pytest.mark.parametrize(
    ("result", "expected_text"),
    [
        (build_result("Sent."), "Sent."),
        (build_result("Sent.", structuredContent={"id": "M-7"}), 'Sent.\n{"id": "M-7"}'),
        (build_result("Found 2", structuredContent={"id": 2}), 'Found 2\n{"id": 2}'),
        (build_result(structuredContent={"名": []}), '{"名": []}'),
        (
            build_result("Sent.", '{"b":2,\n"id":1}', structuredContent={"id": 1, "b": 2}),
            'Sent.\n{"b":2,\n"id":1}',
        ),
        (
            {"content": [{"type": "image", "mimeType": "image/png", "data": "A"}]},
            "(an image, left out: its data is not valid base64)",
        ),
    ],
)
async def test_successful_call_is_reported_with_all_of_its_content(result, expected_text):
    async with open_connection(RAW_SERVER) as connection:
        actual = await connection.call_tool("send", {"result": result})
    assert (actual.ok, actual.text) == (True, expected_text)


async def test_failed_call_keeps_its_structured_content():
    result = build_result("Rejected.", structuredContent={"code": 7}, isError=True)
    async with open_connection(RAW_SERVER) as connection:
        actual = await connection.call_tool("send", {"result": result})
    assert (actual.ok, actual.text) == (False, 'Rejected.\n{"code": 7}')


async def test_malformed_result_warns_against_repeating_the_call():
    async with open_connection(RAW_SERVER) as connection:
        actual = await connection.call_tool("send", {"result": {"content": "Sent."}})
    assert not actual.ok
    assert "not valid MCP" in actual.text and "may have taken effect" in actual.text


@pytest.mark.parametrize(
    ("return_type", "value", "expected_text"),
    [
        (str, "12", "12"),
        (bool, True, "true"),
        (list[str], ["a", "1"], "a\n1"),
        (list[int], [1, 2], "1\n2"),
        (dict[str, int], {"a": 1}, '{"a":1}'),
    ],
)
async def test_python_sdk_result_is_not_duplicated(return_type, value, expected_text):
    server = MCPServer("Server", log_level=None)

    @server.tool()
    async def get_value() -> return_type:
        return value

    async with open_connection(InProcessTarget(lambda: server)) as connection:
        actual = await connection.call_tool("get_value", {})
    assert actual.data is not None and actual.text == expected_text


async def test_filesystem_server_image_is_not_duplicated_as_base64(tmp_path):
    Image.new("L", (4, 4)).save(path := tmp_path / "a.png")
    async with open_connection(install_reference_server("filesystem", tmp_path)) as connection:
        actual = await connection.call_tool("read_media_file", {"path": str(path)})
    assert (actual.text, actual.images) == ("(an image)", (path.read_bytes(),))
