"""An MCP server on stdio whose `send` tool returns its `result` argument, whatever its output schema says."""

import json
import sys

TOOL = {
    "name": "send",
    "description": "Return the given result.",
    "inputSchema": {"type": "object", "properties": {"result": {"type": "object"}}},
    "outputSchema": {"type": "object", "properties": {"id": {"type": "integer"}}, "required": ["id"]},
    "annotations": {"readOnlyHint": True},
}


def build_response(method, params):
    match method:
        case "initialize":
            identity = {"serverInfo": {"name": "raw", "version": "1"}, "capabilities": {"tools": {}}}
            return {"result": {"protocolVersion": params["protocolVersion"], **identity}}
        case "tools/list":
            return {"result": {"tools": [TOOL]}}
        case "tools/call":
            return {"result": params["arguments"]["result"]}
    return {"error": {"code": -32601, "message": "Method not found"}}


if __name__ == "__main__":
    for request in map(json.loads, sys.stdin.buffer):
        if "id" in request:
            response = build_response(request["method"], request.get("params"))
            print(json.dumps({"jsonrpc": "2.0", "id": request["id"], **response}), flush=True)
