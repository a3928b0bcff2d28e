"""Size limits on requests and tool results. Other limits are tested with their component."""

import sys

import pytest

from app.protocol.limits import (
    MAX_IMAGE_BYTES,
    MAX_IMAGES_PER_MESSAGE,
    MAX_REQUEST_BYTES,
    MAX_TEXT_CHARS,
    MAX_TOOL_RESULT_CHARS,
)
from tests.e2e.conftest import CliRunner
from tests.faults import faulty_server
from tests.support import plugins
from tests.support.app import launch_runtime
from tests.support.model import ScriptedModel


@pytest.fixture(scope="module")
def app(tmp_path_factory):
    plugins.remove_bundled_plugins(data_directory := tmp_path_factory.mktemp("home"))
    plugins.write_plugin(
        data_directory / "plugins", "careless", command=sys.executable, args=[faulty_server.__file__]
    )
    with ScriptedModel() as model, launch_runtime(data_directory, model) as api:
        plugins.enable_plugins(api)
        api.model = model
        yield api


def run_entry(app, entry, text):
    return app.wait_for_status(
        app.submit_task(f'careless.{entry} {{"text": "{text}"}}', "user_plugin"), timeout=60
    )


@pytest.mark.parametrize("in_chunks", [False, True])
def test_oversized_request_is_rejected(app, in_chunks):
    def post_chunks(chunks):
        headers = {"Content-Type": "application/json"}
        content = iter(chunks) if in_chunks else b"".join(chunks)
        return app.http.post("/api/chat/c/messages", content=content, headers=headers)

    error_response = post_chunks([bytes(1 << 20)] * ((MAX_REQUEST_BYTES >> 20) + 1))
    assert error_response.status_code == 413
    assert "64 MB at most" in error_response.json()["error"]
    assert post_chunks([b'{"text": ', b'"Hello"}']).json() == {"reply": "On it."}


def test_oversized_instruction_is_rejected(app):
    error_response = app.post_expecting_error(
        "agent/tasks", 413, channel="user_plugin", instruction="x" * (MAX_TEXT_CHARS + 1)
    )
    assert "the limit is 100,000" in error_response


def test_the_command_line_names_an_image_that_is_too_large(app, tmp_path):
    with (oversized_path := tmp_path / "film.png").open("wb") as file:
        file.truncate(MAX_REQUEST_BYTES + 1)
    output = CliRunner(app.home.data_directory, app.model)(
        "ask", "Look", "--image", str(oversized_path), code=1
    )
    assert "film.png is larger than the limit of 20 MB" in output


def test_truncated_result_reports_omitted_length(app):
    assert len(run_entry(app, "emit_text", MAX_TOOL_RESULT_CHARS)["result"]) == MAX_TOOL_RESULT_CHARS
    assert run_entry(app, "emit_text", 5_000_000)["result"].endswith(
        "word \n(cut here: 4,970,000 more characters)"
    )


@pytest.mark.parametrize(
    ("count", "size", "kept"), [(500, 10, MAX_IMAGES_PER_MESSAGE), (1, MAX_IMAGE_BYTES + 9, 0)]
)
def test_a_tools_images_are_limited(app, count, size, kept):
    task = run_entry(app, "emit_images", f"{count} {size}")
    assert len(task["files"]) == kept
    assert "an image, left out" in task["result"]
