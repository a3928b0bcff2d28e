"""A value in a step's path is only ever part of a name."""

import pytest

from app.loop.tool import ToolError
from app.routines.file_steps import render_path


@pytest.mark.parametrize(
    ("pattern", "value", "expected"),
    [
        ("in/{name}.pdf", "../../etc/passwd", "in/_.._etc_passwd.pdf"),
        ("in/{name}.pdf", "..\\a:b", "in/_a_b.pdf"),
        ("in/{name}.pdf", "..", "in/_.pdf"),
        ("in/{name}/a.pdf", "..", "in/_/a.pdf"),
        ("in/{name}.pdf", "CON", "in/_CON.pdf"),
        ("in/{name}", "nul .txt. ", "in/_nul .txt"),
        ("in/{name}", "a\u202efdp.exe", "in/a_fdp.exe"),
        ("in/{name}.pdf", "é" * 300, f"in/{'é' * 98}.pdf"),
        ("{name}", "/etc/passwd", "_etc_passwd"),
        ("{name}/a.pdf", "~", "_/a.pdf"),
        ("{name}", ".bashrc", "bashrc"),
    ],
)
@pytest.mark.parametrize("is_existing", [False, True])
def test_value_from_a_page_stays_in_its_directory(pattern, value, expected, is_existing):
    assert render_path(pattern, {"name": value}, (), is_existing=is_existing) == expected


def test_parameter_is_a_path_only_at_the_start():
    values = {"directory": "/data/in", "name": "a/b"}
    assert render_path("{directory}/{name}.pdf", values, values) == "/data/in/a_b.pdf"
    assert render_path("{directory}/{name}.pdf", values, values, is_existing=True) == "/data/in/a/b.pdf"
    with pytest.raises(ToolError, match="leads out of the directory"):
        render_path("/data/{name}", {"name": "../secret"}, ["name"], is_existing=True)


def test_empty_value_is_refused():
    with pytest.raises(ToolError, match=r"needs a value for \{name\}"):
        render_path("in/{name}.pdf", {"name": " "}, ())
