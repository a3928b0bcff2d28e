"""An MCP server with no SDK. It starts at once, and misbehaves in ways that an SDK would prevent."""

import base64
import json
import subprocess
import sys
import time
from pathlib import Path


def note(text):
    with Path(sys.argv[1]).open("a") as effect_log:
        print(text, file=effect_log)
    return [{"type": "text", "text": f"Noted {text}"}]


def block(text):
    """Spawn a child process, then stop reading stdin."""
    subprocess.Popen(["sleep", "600"])
    note(text)
    time.sleep(600)


def emit_text(text):
    return [{"type": "text", "text": "word " * (int(text) // 5)}]


def emit_images(text):
    count, size = map(int, text.split())
    data = base64.b64encode(b"\x89PNG".ljust(size)).decode()
    return [{"type": "image", "mimeType": "image/png", "data": data}] * count


TOOLS = {tool.__name__: tool for tool in (note, block, emit_text, emit_images)}


def handle_method(method, arguments):
    if method == "initialize":
        server_info = {"name": "careless", "version": "1"}
        return {
            "protocolVersion": arguments["protocolVersion"],
            "capabilities": {"tools": {}},
            "serverInfo": server_info,
        }
    if method == "tools/list":
        schema = {"type": "object", "properties": {"text": {"type": "string"}}}
        annotations = {"annotations": {"readOnlyHint": True}}
        return {"tools": [{"name": name, "inputSchema": schema, **annotations} for name in TOOLS]}
    if method == "tools/call":
        return {"content": TOOLS[arguments["name"]](**arguments["arguments"])}
    return None


if __name__ == "__main__":
    for request in map(json.loads, sys.stdin):
        if "id" in request:
            result = handle_method(request["method"], request.get("params"))
            reply = {"result": result} if result else {"error": {"code": -32601, "message": "No such method"}}
            print(json.dumps({"jsonrpc": "2.0", "id": request["id"], **reply}), flush=True)
