"""Stores generated test files, so that a model can save one by id. They are syntax-checked, never run."""

import ast
import asyncio
import secrets
import shutil
import subprocess
from dataclasses import dataclass, replace

lazy from markdown_it import MarkdownIt

from app.loop.tool import STRING, Action, Tool, ToolError, ToolResult, build_object_schema
from app.protocol.limits import truncate_text

NODE_TIMEOUT_SECONDS = 20
MISSING_CODE_BLOCK_MESSAGE = (
    "Not finished: give the whole test file in a fenced code block that names its language."
)
SAVE_TOOL_DESCRIPTION = (
    "Save a specialist's proposed file exactly as it is, by its id. Never type one out: "
    "those that you do not save are shown to the user under your answer."
)
_PYTHON_LANGUAGES = ("python", "python3", "py", "pytest", "")
_JAVASCRIPT_LANGUAGES = ("javascript", "js", "mjs", "cjs", "node")


@dataclass(frozen=True)
class GeneratedTestFile:
    content: str
    display_text: str  # the id, the syntax status and the specialist's answer


class GeneratedTestStore:
    """The generated files of one task. `files` is shared by its team, so that a later task can save them."""

    def __init__(self, files: dict[str, GeneratedTestFile]) -> None:
        self._files = files
        self._unsaved_files: dict[str, GeneratedTestFile] = {}

    async def validate_answer(self, answer: str) -> str:
        """Store the file in `answer`, and return `answer` prefixed with the file's id and syntax status.

        A syntax error raises ToolError, which is returned to the model.
        """
        content, syntax_status = await asyncio.to_thread(_extract_test_file, answer)
        proposal_id = f"p{secrets.token_hex(3)}"  # random: a counter would reuse ids after a restart
        display_text = (
            f"(Proposal {proposal_id}, {len(content.splitlines())} lines, not saved or run. "
            f"{syntax_status})\n\n{answer}"
        )
        self._files[proposal_id] = self._unsaved_files[proposal_id] = GeneratedTestFile(content, display_text)
        return display_text

    def build_save_tool(self, write_file: Tool) -> Tool:
        """Wrap `write_file` to supply the content, so that the same approvals and restrictions apply."""

        async def plan_save(proposal: str, path: str) -> Action:
            if proposal not in self._files:
                raise ToolError(f"There is no such proposal. There are: {', '.join(self._files) or 'none'}.")
            write_action = await write_file.plan(path=path, content=self._files[proposal].content)

            async def perform_save() -> ToolResult:
                if (result := await write_action.perform()).ok:
                    self._unsaved_files.pop(proposal, None)
                return result

            return replace(write_action, perform=perform_save)

        return Tool(
            "save_proposal",
            SAVE_TOOL_DESCRIPTION,
            build_object_schema({"proposal": STRING, "path": STRING}),
            plan_save,
        )

    def append_unsaved_files(self, answer: str) -> str:
        missing_texts = (
            test_file.display_text
            for test_file in self._unsaved_files.values()
            if test_file.content.strip() not in answer
        )
        return "\n\n".join([answer, *missing_texts])


def _extract_test_file(answer: str) -> tuple[str, str]:
    """Return the content of the test file in `answer`, and its syntax status."""
    blocks = [
        token for token in MarkdownIt().parse(answer) if token.type == "fence" and token.content.strip()
    ]
    if not blocks:
        raise ToolError(MISSING_CODE_BLOCK_MESSAGE)
    code_block = max(blocks, key=lambda block: len(block.content))  # shorter blocks are usage examples
    language = "".join(code_block.info.lower().split()[:1])
    if language in _PYTHON_LANGUAGES:
        error_message = _find_python_syntax_error(code_block.content)
    elif language in _JAVASCRIPT_LANGUAGES and (node := shutil.which("node")):
        error_message = _find_javascript_syntax_error(
            node, code_block.content, "commonjs" if language == "cjs" else "module"
        )
    else:
        return code_block.content, f"Its syntax was NOT checked: there is no checker for {language}."
    if error_message:
        raise ToolError(
            f"Not finished: the test file has a syntax error. {error_message}\nMend it and finish again."
        )
    return code_block.content, "Its syntax was checked."


def _find_python_syntax_error(code: str) -> str:
    try:
        # compile() reports errors that ast.parse() accepts, such as a return outside a function.
        compile(ast.parse(code), "test file", "exec", dont_inherit=True)
    except SyntaxError as error:
        return f"Python, line {error.lineno}: {error.msg}."
    except (ValueError, RecursionError, MemoryError) as error:
        return f"Python: {error}."
    return ""


def _find_javascript_syntax_error(node: str, code: str, input_type: str) -> str:
    command = [node, f"--input-type={input_type}", "--check"]
    try:
        result = subprocess.run(
            command, input=code.encode(), capture_output=True, timeout=NODE_TIMEOUT_SECONDS
        )
    except (OSError, subprocess.TimeoutExpired) as error:
        raise ToolError(f"Node.js could not check the file: {error}") from error
    error_output = result.stderr.decode(errors="replace").split("\n    at ")[0].strip()
    return truncate_text(error_output or "Node.js refused it.", 1000) if result.returncode else ""
