import os
import re
import shutil

import pytest

from app.channels.swarm.generated_tests import GeneratedTestStore
from app.loop.tool import ToolError
from tests.support.model import finish
from tests.support.swarm import build_delegation

TEST_SOURCE = 'def test_a():\n\tassert "é\\n" != ""\n'


def check_proposal(answer):
    return GeneratedTestStore({}).validate_answer(answer)


def create_proposal(swarm, instruction, conversation=None):
    swarm.scripts["Test it"] = lambda request: finish(f"test_a.py\n```python\n{TEST_SOURCE}```")
    driver = swarm.start_driver(instruction, conversation)
    return driver, re.search(r"Proposal (\w+)", driver.call_tools(build_delegation("qa", "Test it")))[1]


def test_saving_proposal_enforces_write_policy(swarm):
    driver, key = create_proposal(swarm, "Write tests")
    assert f"There are: {key}" in driver.call_tool("save_proposal", proposal="other", path="test_a.py")
    assert "outside the granted folders" in driver.call_tool(
        "save_proposal", proposal=key, path="../test_a.py"
    )
    request, _ = driver.call_and_answer("save_proposal", {"approve": False}, proposal=key, path="plan.md")
    assert "Overwrite" in request["text"] and "marmalade" in (swarm.directory / "plan.md").read_text()
    driver.call_tool("save_proposal", proposal=key, path="test_a.py")
    assert (swarm.directory / "test_a.py").read_bytes() == TEST_SOURCE.encode()
    completed_task = driver.finish_task("Saved.")
    assert (completed_task["result"], completed_task["files"]) == (
        "Saved.",
        [str(swarm.directory / "test_a.py")],
    )


def test_an_unsaved_proposal_reaches_the_user_and_only_its_conversation_can_save_it_later(swarm):
    driver, key = create_proposal(swarm, "Propose tests", "c")
    result = driver.finish_task("Here they are.")["result"]
    assert result.startswith("Here they are.") and key in result and TEST_SOURCE in result
    assert "no such" in swarm.start_driver("Take it", "other").call_tool(
        "save_proposal", proposal=key, path="test_a.py"
    )
    assert "Wrote" in swarm.start_driver("Save it", "c").call_tool(
        "save_proposal", proposal=key, path="test_a.py"
    )


def test_an_agent_that_cannot_write_cannot_save_a_proposal(swarm):
    swarm.add_profile(
        "orchestrator", 'description = "O"\nprompt = "O"\nservers = ["files"]\nread_only = true'
    )
    assert "save_proposal" not in swarm.start_driver("Write tests").request.tools


@pytest.mark.parametrize("code", ["def test(:", "return 1", "x = '\\N{nothing}'"])
async def test_invalid_python_is_rejected(code):
    with pytest.raises(ToolError, match="syntax error"):
        await check_proposal(f"```py\n{code}\n```")


async def test_the_file_is_checked_and_never_run(tmp_path):
    answer = f"```python\nopen({str(tmp_path / 'ran')!r}, 'w')\n```\nRun it:\n```sh\npytest -q\n```"
    assert "syntax was checked" in await check_proposal(answer)
    assert not (tmp_path / "ran").exists()


@pytest.mark.skipif(not shutil.which("node") and not os.environ.get("CI"), reason="It needs Node.js.")
async def test_javascript_syntax_is_checked():
    assert "syntax was checked" in await check_proposal("```js\nimport a from 'a'; process.exit(3)\n```")
    with pytest.raises(ToolError, match="SyntaxError"):
        await check_proposal("```js\ntest('a', () => {\n```")


async def test_unsupported_language_is_marked_unchecked():
    assert "NOT checked" in await check_proposal("```rust\nfn (\n```")
