import os
import socket
import subprocess
import sys

import psutil
import pytest

from app.config.sections.swarm import GITHUB_URL
from app.config.settings import load_settings
from app.mcp.client.records import StdioTarget
from app.protocol.errors import InvalidInputError
from tests.support import trial_server
from tests.support.app import have_all_exited, wait_until
from tests.support.mcp_servers import install_reference_server
from tests.support.model import call
from tests.support.swarm import build_delegation, build_script, format_server_table

TRIAL_TARGET = StdioTarget(sys.executable, [trial_server.__file__])
SERVER_PROFILE = 'description = "Tries."\nprompt = "Try."\nservers = ["trial"]'


def test_filesystem_server_enforces_schema_and_approvals(start_swarm, tmp_path):
    (directory := tmp_path / "shared").mkdir()
    (directory / "a.txt").write_text("alpha")
    swarm = start_swarm(format_server_table("disk", install_reference_server("filesystem", directory)))
    swarm.add_profile("reader", 'description = "R"\nprompt = "R"\nservers = ["disk"]\nread_only = true')
    driver = swarm.start_driver("Work")
    file = str(directory / "a.txt")
    assert driver.call_tool("disk__read_text_file", path=file) == "alpha"
    assert swarm.api.get_task(driver.id)["read_local_data"]
    assert "oldText" in driver.request.tools["disk__edit_file"]["properties"]["edits"]["items"]["properties"]
    assert "default" in driver.request.tools["disk__edit_file"]["properties"]["dryRun"]
    edit = {"oldText": "alpha", "newText": "beta"}
    assert "'force' was unexpected" in driver.call_tool(
        "disk__edit_file", path=file, edits=[edit | {"force": 1}]
    )
    request, output = driver.call_and_answer("disk__edit_file", {"approve": False}, path=file, edits=[edit])
    assert "Let disk run edit_file?" in request["text"]
    assert ("did not allow" in output, (directory / "a.txt").read_text()) == (True, "alpha")
    driver.call_and_answer("disk__edit_file", {"approve": True}, path=file, edits=[edit])
    assert (directory / "a.txt").read_text() == "beta"

    driver.call_tools(build_delegation("reader", "Look"))
    assert "disk__read_text_file" in (tools := swarm.list_step_requests("Look")[0].tools)
    assert "disk__write_file" not in tools


@pytest.fixture
def everything_over_http():
    program = install_reference_server("everything")
    with socket.create_server(("127.0.0.1", 0)) as probe_socket:
        port = probe_socket.getsockname()[1]
    command = [program.command, *program.args, "streamableHttp"]
    environment = {**os.environ, "PORT": str(port)}
    with subprocess.Popen(
        command, env=environment, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE
    ) as server:
        assert any(b"listening" in line for line in server.stderr)
        yield f"http://127.0.0.1:{port}/mcp"
        server.kill()


def test_everything_server_works_over_stdio_and_http(everything_over_http, start_swarm, site):
    piped = format_server_table("piped", install_reference_server("everything"))
    swarm = start_swarm(f"{piped}[swarm.servers.web]\nurl = '{everything_over_http}'\npublic = true")
    driver = swarm.start_driver("Work")
    for name in ("web", "piped"):
        assert not swarm.api.get_task(driver.id)["read_local_data"]
        assert "is 5" in driver.call_tool(f"{name}__get-sum", a=2, b=3)
        assert "not of type 'number'" in driver.call_tool(f"{name}__get-sum", a="two", b=3)
    request, output = driver.call_and_answer("web__echo", {"approve": False}, message=f"{site.url}/?secret")
    assert site.url in request["text"]
    assert "did not allow" in output


def test_server_hang_or_crash_fails_only_current_call(start_swarm):
    swarm = start_swarm(format_server_table("trial", TRIAL_TARGET, "seconds = 2"))
    driver = swarm.start_driver("Work")
    first = psutil.Process(int(driver.call_tool("trial__get_pid")))
    assert "did not finish ignore_cancellation within 2 seconds" in driver.call_tool(
        "trial__ignore_cancellation", block=True
    )
    wait_until(lambda: have_all_exited([first]))
    driver.call_tool("trial__crash_server")
    assert not swarm.api.get_task(driver.id)["steps"][-1]["ok"]
    assert driver.call_tool("trial__add", a=1, b=2) == "3"
    last = psutil.Process(int(driver.call_tool("trial__get_pid")))
    start_swarm.quit()
    assert have_all_exited([last])


def test_a_sub_agent_has_a_process_of_its_own_until_it_is_replaced(start_swarm):
    swarm = start_swarm("[swarm]\nmax_sub_agent_lifespan = 2\n" + format_server_table("trial", TRIAL_TARGET))
    swarm.add_profile("user", SERVER_PROFILE)
    swarm.scripts["get_pid"] = build_script([call("trial__get_pid")])
    driver = swarm.start_driver("Work")
    orchestrator_process = psutil.Process(int(driver.call_tool("trial__get_pid")))
    child = psutil.Process(int(driver.call_tools(build_delegation("user", "get_pid"))))
    assert child != orchestrator_process
    assert driver.call_tools(build_delegation("user", "get_pid")).startswith(str(child.pid))
    wait_until(lambda: have_all_exited([child]))
    driver.finish_task()
    wait_until(lambda: have_all_exited([orchestrator_process]))


def test_server_startup_failure_is_reported_and_task_continues(start_swarm):
    silent = StdioTarget(sys.executable, ["-c", "import sys; sys.stdin.read()"])
    swarm = start_swarm(
        format_server_table("trial", silent, "start_seconds = 0.3") + "[swarm.servers.github]"
    )
    swarm.add_profile("user", SERVER_PROFILE)
    completed_task = swarm.run_task("Work", [build_delegation("user", "Try")])
    assert "0.3 seconds" in completed_task["steps"][0]["summary"]
    assert "`deskhand token github`" in completed_task["steps"][1]["summary"]
    assert completed_task["steps"][2]["output"].startswith("user failed: trial")
    assert completed_task["status"] == "completed"


def test_keyring_token_reaches_server_and_is_redacted_elsewhere(start_swarm):
    swarm = start_swarm(format_server_table("github", TRIAL_TARGET))
    runtime = swarm.api.runtime
    runtime.agent.run_blocking(runtime.dependencies.secrets.set_token("github", "ghp_very-secret"))
    driver = swarm.start_driver("Work")
    assert (
        driver.call_tool("github__read_variable", name="GITHUB_PERSONAL_ACCESS_TOKEN")[::-1]
        == "ghp_very-secret"
    )
    (swarm.directory / "note.txt").write_text("ghp_very-secret")
    assert "[token]" in driver.call_tool("read_file", path="note.txt")
    assert "ghp_very-secret" not in driver.request.text


def load_swarm_settings(tmp_path, text):
    (tmp_path / "config.toml").write_text(text)
    return load_settings(tmp_path / "config.toml").file.swarm


def test_github_preset_sets_url_and_token(tmp_path):
    assert not load_swarm_settings(tmp_path, "").servers
    github = load_swarm_settings(tmp_path, "[swarm.servers.github]").servers["github"]
    assert (github.url, github.token) == (GITHUB_URL, "github")


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("[swarm.servers.a]", "either command or url"),
        ("[swarm.servers.files]\ncommand = 'x'", "built-in server"),
        ("[swarm.servers.a]\ncommand = 'x'\ntoken = 'a'", "token_env"),
        ("[swarm.servers.a]\nurl = 'https://a.example'\nargs = []", "args does not go with url"),
    ],
)
def test_invalid_server_config_is_rejected(tmp_path, text, cause):
    with pytest.raises(InvalidInputError, match=cause):
        load_swarm_settings(tmp_path, text)
