"""The built-in servers through a real MCP connection, planned and validated as the swarm does it."""

from types import SimpleNamespace

import pytest

from app.config.settings import ConfigFile, Environment, Settings
from app.loop.context import TaskInput
from app.loop.redaction import TaskRedactor
from app.loop.tool import ToolError
from app.mcp.builtin_servers import SERVER_NAMES, BuiltinServers
from app.mcp.client.connection import McpConnection
from app.mcp.client.records import InProcessTarget
from app.protocol.task import Task
from app.store.secrets import SecretStore
from app.system.paths import AppPaths


class ServerHarness:
    def __init__(self, paths, config):
        paths.create_data_directory()
        self.paths = paths
        secrets = SimpleNamespace(
            redact_text=lambda text: text.replace("hunter2-secret", "{{password}}"), store_redactors=[]
        )
        self.servers = BuiltinServers(
            Settings(ConfigFile.model_validate(config), Environment()), paths, secrets
        )
        self.connections = {}
        self.risks = []
        self.begin_task("A task")

    def begin_task(self, instruction, **fields):
        written_files = []
        task = Task(channel="swarm", instruction=instruction, **fields)
        self.context = SimpleNamespace(
            task=task,
            task_input=TaskInput(),
            add_file=written_files.append,
            files=written_files,
            redactor=TaskRedactor(SecretStore(None), None),
        )
        return self.context

    async def get_connection(self, name):
        if name not in self.connections:
            server = await self.servers.get_server(name)
            self.connections[name] = McpConnection(name, InProcessTarget(lambda: server))
        return self.connections[name]

    async def send_call(self, tool, arguments):
        for name in SERVER_NAMES:
            connection = await self.get_connection(name)
            if any(tool_spec.name == tool for tool_spec in await connection.list_tools()):
                return await connection.call_tool(tool, arguments)
        raise AssertionError(tool)

    async def attempt_call(self, tool, arguments):
        """Plan and run `tool` as if approved, record its risk in `risks`, and return (ok, text)."""
        try:
            plan = await self.servers.plan_call(self.context, tool, arguments)
        except ToolError as error:
            return False, str(error)
        self.risks += filter(None, [plan.risk])
        result = await self.send_call(tool, plan.arguments)
        if result.ok:
            plan.on_success()
        return result.ok, result.text

    async def call_tool(self, tool, /, **arguments):
        ok, text = await self.attempt_call(tool, arguments)
        assert ok, text
        return text

    async def call_expecting_error(self, tool, /, **arguments):
        ok, text = await self.attempt_call(tool, arguments)
        assert not ok, text
        return text

    async def close_servers(self):
        for connection in self.connections.values():
            await connection.close_connection()
        await self.servers.close_databases()


@pytest.fixture
def directory(tmp_path):
    (path := tmp_path.resolve() / "work").mkdir()
    return path


@pytest.fixture
def create_file(directory):
    def write_content(name, content=""):
        (path := directory / name).parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    return write_content


@pytest.fixture
async def start_harness(directory):
    """Return a harness factory. The data directory is inside the granted one, as with a grant of `~`."""
    harnesses = []

    def create_harness(files=None, **knowledge):
        config = {
            "files": files or {"folders": [directory]},
            "knowledge": {"folders": [directory], **knowledge},
        }
        harnesses.append(ServerHarness(AppPaths(directory / "apps" / "deskhand"), config))
        return harnesses[-1]

    yield create_harness
    for harness in harnesses:
        await harness.close_servers()


@pytest.fixture
def harness(start_harness):
    return start_harness()
