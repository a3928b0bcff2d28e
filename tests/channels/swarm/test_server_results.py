import sys

from app.mcp.client.records import StdioTarget
from tests.support import raw_result_server
from tests.support.swarm import format_server_table


def test_schema_mismatch_reaches_the_model_as_success_with_structured_content(start_swarm):
    swarm = start_swarm(format_server_table("raw", StdioTarget(sys.executable, [raw_result_server.__file__])))
    driver = swarm.start_driver("Send it")
    result = {"content": [{"type": "text", "text": "Sent."}], "structuredContent": {"id": "M-7"}}
    assert driver.call_tool("raw__send", result=result) == 'Sent.\n{"id": "M-7"}'
