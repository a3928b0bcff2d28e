"""`upload` with a list of paths."""

import pytest

CONTROLS = [
    "<input id=picker type=file aria-label=Attach {}>",
    "<label>Attach<input id=picker type=file hidden {}></label>",
    "<input id=picker type=file hidden {}><button onclick=picker.click()>Attach</button>",
]
LOG = """<p id=log></p><script>picker.onchange = () =>
    log.append('Received ' + [...picker.files].map(file => file.name))</script>"""


@pytest.fixture
def paths(tmp_path):
    for name in ("first", "second"):
        (tmp_path / f"{name}.txt").write_text(name)
    return [str(tmp_path / "first.txt"), str(tmp_path / "second.txt")]


@pytest.mark.parametrize("control", CONTROLS)
def test_one_approval_names_every_file(open_page, paths, control):
    task = open_page(control.format("multiple") + LOG)
    request, output = task.call_and_answer(
        "upload", {"approve": True}, ref=task.find_ref("Attach"), path=paths
    )
    assert all(path in request["text"] for path in paths)
    assert "Received first.txt,second.txt" in output


@pytest.mark.parametrize("control", CONTROLS)
def test_single_file_field_rejects_a_list(open_page, paths, control):
    task = open_page(control.format("") + LOG)
    _, output = task.call_and_answer("upload", {"approve": True}, ref=task.find_ref("Attach"), path=paths)
    assert "takes one file, but `path` has 2" in output
    assert "Received" not in output


def test_every_path_is_validated_before_the_approval(open_page, shared_app, paths):
    task = open_page(CONTROLS[0].format("multiple") + LOG)
    assert "There is no file" in task.act_on("Attach", "upload", path=[*paths, f"{paths[0]}.missing"])
    assert "never be uploaded" in task.act_on("Attach", "upload", path=[*paths, str(shared_app.home.runtime)])
    assert "empty list" in task.act_on("Attach", "upload", path=[])


def test_several_files_are_attached_on_a_page_that_replaces_eval(open_page, paths):
    task = open_page(CONTROLS[0].format("multiple") + "<script>window.eval = null</script>" + LOG)
    _, output = task.call_and_answer("upload", {"approve": True}, ref=task.find_ref("Attach"), path=paths)
    assert "Received first.txt,second.txt" in output
