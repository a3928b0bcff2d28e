import asyncio
import json
import sys
from pathlib import Path

import keyring
import keyring.backends.fail
import psutil
import pytest

from app.channels.plugins.config_import import convert_server
from app.channels.plugins.manifest import read_manifest
from app.protocol.errors import InvalidInputError
from tests.mcp.client.test_connection import over_http
from tests.support import trial_server
from tests.support.mcp_servers import install_reference_server
from tests.support.plugins import add_plugin, write_plugin

SECRET = "hunter-two"


def write_mcp_config(directory, **servers):
    (path := directory / "mcp.json").write_text(json.dumps({"mcpServers": servers}), encoding="utf-8-sig")
    return path


def test_new_plugin_runs_reloads_on_edit_and_is_cached(launch_plugins, tmp_path):
    harness = launch_plugins()
    harness.api.post("plugins/new", id="hello", parent=str(tmp_path))
    assert harness.run_entry("greet", "hello", name="Zoë")["result"] == "Hello, Zoë!"
    script = tmp_path / "hello" / "server.py"
    script.write_text(script.read_text().replace("def greet", "def wave").replace("Hello", "Hi"))
    assert harness.run_entry("wave", "hello", name="Al")["result"] == "Hi, Al!"
    assert "already a plugin" in harness.api.post_expecting_error(
        "plugins/new", 409, id="hello", parent=str(tmp_path)
    )
    assert "must be letters" in harness.api.post_expecting_error(
        "plugins/new", 400, id="../up", parent=str(tmp_path)
    )
    launch_plugins.quit()
    before = psutil.Process().children()
    api = launch_plugins().api
    assert [entry["id"] for entry in api.get("plugins")["plugins"][0]["entries"]] == ["wave"]
    assert psutil.Process().children() == before
    api.http.delete("/api/plugins/hello").raise_for_status()
    assert api.get("plugins")["plugins"] == []
    assert "already exists" in api.post_expecting_error("plugins/new", 409, id="hello", parent=str(tmp_path))
    assert "def wave" in script.read_text()


def test_nothing_starts_while_the_switch_is_off(api):
    assert [(plugin["id"], plugin["checked"]) for plugin in api.get("plugins")["plugins"]] == [
        ("reminders", False),
        ("system", False),
    ]


def test_broken_plugins_report_errors_without_affecting_others(launch_plugins):
    plugins_directory = launch_plugins.home / "plugins"
    write_plugin(plugins_directory)
    write_plugin(plugins_directory, "absent", command="no-such-program")
    write_plugin(
        plugins_directory, "dies", command=sys.executable, args=["-c", "raise SystemExit('No licence')"]
    )
    write_plugin(plugins_directory, "slip", hidden=["wrte"])
    write_plugin(plugins_directory, "keyless", env={"KEY": "{{token:key}}"})
    (write_plugin(plugins_directory, "garbled") / "plugin.toml").write_text("id = ")
    harness = launch_plugins()
    causes = {
        "absent": 'Cannot run "no-such-program"',
        "dies": "No licence",
        "slip": "does not have: wrte",
        "keyless": "deskhand token plugin.keyless.key",
        "garbled": "not valid TOML",
    }
    for name, cause in causes.items():
        assert cause in harness.plugins_by_id[name]["error"]
    assert "No licence" in harness.run_entry("anything", "dies")["error"]
    assert harness.run_entry("add", a=1, b=2)["result"] == "3"
    description = harness.api.get("agent/state")["capabilities"]["user_plugin"]["description"]
    assert "trial" in description and "dies" not in description


def test_imported_secret_is_scoped_to_plugin_and_deleted_with_it(launch_plugins, tmp_path, fresh_keyring):
    harness = launch_plugins()
    trial = {"command": sys.executable, "args": [trial_server.__file__], "env": {"API_KEY": SECRET, "N": 5}}
    added = add_plugin(
        harness.api, write_mcp_config(tmp_path, **{"My Trial": trial, "old": {"disabled": True}})
    )
    assert [plugin["id"] for plugin in added["plugins"]] == ["my-trial"] and "disabled" in added["skipped"][0]
    assert harness.run_entry("read_variable", "my-trial", name="API_KEY")["result"] == SECRET[::-1]
    assert harness.run_entry("read_variable", "my-trial", name="N")["result"] == "5"
    assert list(fresh_keyring.entries.values()) == [SECRET]
    task_id = harness.submit_entry("write", "my-trial", path=str(tmp_path / "note"), text="x")
    harness.api.answer_request(task_id, approve=True, scope="always")
    harness.api.wait_for_status(task_id, "completed")
    assert not [
        path
        for path in launch_plugins.home.rglob("*")
        if path.is_file() and SECRET.encode() in path.read_bytes()
    ]
    harness.api.http.delete("/api/plugins/my-trial").raise_for_status()
    assert not fresh_keyring.entries and not harness.api.get("agent/grants")["grants"]


def test_colliding_plugin_ids_do_not_overwrite(api, tmp_path):
    added = add_plugin(
        api, write_mcp_config(tmp_path, **{"A b": {"command": "first"}, "a_B": {"command": "second"}})
    )
    assert "first" in added["plugins"][0]["error"] and "already a plugin" in added["skipped"][0]


def test_secret_import_without_keyring_is_rejected(api, tmp_path):
    keyring.set_keyring(keyring.backends.fail.Keyring())
    path = write_mcp_config(tmp_path, a={"command": "x", "env": {"TOKEN": SECRET}})
    assert "no system keyring" in add_plugin(api, path, 400)["error"]
    assert not (api.home.data_directory / "plugins" / "a").exists()


async def test_an_imported_http_server_gets_its_token_from_the_keyring(launch_plugins, tmp_path):
    harness = await asyncio.to_thread(launch_plugins)
    async with over_http() as url:
        path = write_mcp_config(tmp_path, far={"url": url, "headers": {"Authorization": "Bearer right"}})
        await asyncio.to_thread(add_plugin, harness.api, path)
        assert (await asyncio.to_thread(harness.run_entry, "add", "far", a=1, b=2))["result"] == "3"
        await asyncio.to_thread(launch_plugins.quit)
    assert "right" not in (launch_plugins.home / "plugins" / "far" / "plugin.toml").read_text()


def test_the_reference_servers_import_and_run(launch_plugins, tmp_path):
    (tmp_path / "note.txt").write_text("Grüße", encoding="utf-8")
    programs = {
        "files": install_reference_server("filesystem", tmp_path),
        "all": install_reference_server("everything"),
    }
    servers = {name: {"command": target.command, "args": target.args} for name, target in programs.items()}
    harness = launch_plugins()
    assert not any(
        plugin["error"]
        for plugin in add_plugin(harness.api, write_mcp_config(tmp_path, **servers))["plugins"]
    )
    task = harness.run_entry("read_text_file", "files", path=str(tmp_path / "note.txt"))
    assert (task["result"], task["read_local_data"]) == ("Grüße", True)
    harness.api.wait_for_status(
        harness.submit_entry("write_file", "files", path=str(tmp_path / "x"), content=""), "waiting"
    )
    [image] = harness.run_entry("get-tiny-image", "all")["files"]
    assert Path(image).read_bytes().startswith(b"\x89PNG")


@pytest.mark.parametrize(
    "server",
    [
        {"env": {"GITHUB_PAT": SECRET}},
        {"env": {"DATABASE": f"postgres://me:{SECRET}@db/x"}},
        {"env": {"CONNECTION": f"Server=db;Password={SECRET}"}},
        {"env": {"OPENAPI_MCP_HEADERS": json.dumps({"Authorization": f"Bearer {SECRET}"})}},
        {"env": {"AWS_SECRET_ACCESS_KEY": f"/a/{SECRET}"}},
        {"env": {"ACCOUNT": f"{SECRET}-a1B2c3D4e5F6g7H8i9"}},
        {"args": ["--api-key", SECRET]},
        {"command": f"npx -y server --api-key {SECRET}"},
        {"args": [f"--token={SECRET}"]},
        {"args": ["-e", f"SLACK_TOKEN={SECRET}"]},
        {"args": ["--header", f"Authorization: Bearer {SECRET}"]},
        {"args": [f"mysql://root:{SECRET}@db"]},
        {"command": "", "url": f"https://example.com/mcp?k={SECRET}"},
        {"command": "", "url": "https://example.com/mcp", "headers": {"X-Api-Key": SECRET}},
    ],
)
def test_import_extracts_secrets_from_every_field(server, tmp_path):
    manifest, tokens = convert_server("a", {"command": "npx", **server}, tmp_path / "mcp.json")
    assert SECRET not in manifest.model_dump_json()
    assert tokens.keys() == manifest.token_names and SECRET in "".join(tokens.values())


def test_cursor_workspace_variables_and_paths_are_resolved(tmp_path):
    project = tmp_path / "my shop"
    (project / ".cursor").mkdir(parents=True)
    (script := project / "server.js").touch()

    def convert_entry(**server):
        return convert_server("a", server, project / ".cursor" / "mcp.json")[0]

    manifest = convert_entry(
        type="stdio", command="node", args=["server.js"], env={"N": "${workspaceFolderBasename}"}
    )
    assert (manifest.cwd, manifest.env) == (str(project), {"N": "my shop"})
    manifest = convert_entry(command='node ${workspaceFolder}${/}server.js "a b"', args=["c"])
    assert (manifest.command, manifest.args) == ("node", [str(script), "a b", "c"])
    for path in (str(script), "/not here/run"):
        assert convert_entry(command=path).command == path
    for kind in ("sse", "http", "streamable-http"):
        assert convert_entry(type=kind, url="https://example.com/x").url == "https://example.com/x"


@pytest.mark.parametrize(
    ("server", "cause"),
    [
        ({"command": "x", "args": ["${workspaceFolder}"]}, "no project's"),
        ({"url": "https://example.com", "auth": {"CLIENT_ID": "a"}}, "OAuth"),
        ({"command": "x", "envFile": ".env"}, "envFile"),
        ({"url": "wss://example.com"}, "must begin with http"),
        ({"command": "x", "args": "-y server"}, "args"),
    ],
)
def test_unsupported_server_entry_is_rejected_with_cause(server, cause, tmp_path):
    with pytest.raises(InvalidInputError, match=cause):
        convert_server("a", server, tmp_path / "mcp.json")


def test_non_secret_values_remain_in_manifest(tmp_path):
    env = {"NODE_ENV": "production", "KEY_FILE": str(tmp_path), "USE_AUTH": "true", "TOKEN": "${env:T}"}
    args = ["-y", "@modelcontextprotocol/server-filesystem@2026.8.31", "-e", "API_TOKEN", "--port", "8080"]
    manifest, tokens = convert_server(
        "a", {"command": "npx", "args": args, "env": env}, tmp_path / "mcp.json"
    )
    assert (manifest.env, manifest.args, tokens) == (env, args, {})


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ('id = "a"', "exactly one of script, command and url"),
        ('id = "a"\nscript = "run.sh"', "must be a .py file"),
        ('id = "a.b"\ncommand = "x"', "id: must be letters"),
        ('id = "a"\ncommand = "x"\ntimout = 3', "timout: unknown name"),
        ('id = "a"\ncommand = "C:\\Users\\x.exe"', "single quotes"),
        ('version = 2\nid = "a"\ncommand = "x"', "version"),
    ],
)
def test_invalid_manifest_reports_cause(text, cause, tmp_path):
    (tmp_path / "plugin.toml").write_text(text)
    with pytest.raises(InvalidInputError, match=cause):
        read_manifest(tmp_path)
