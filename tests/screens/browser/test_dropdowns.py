"""`select` on the drop-downs of real component libraries."""

import pytest

from tests.support.web_libraries import serve_libraries
from tests.support.widgets import COUNTRIES, JQUERY, build_react_page, build_save_button, save_form


def select_option(task, option):
    """Returns the recorded step."""
    task.call_tool("select", ref=task.find_ref("Field", "combobox"), option=option)
    return task.api.get_task(task.id)["steps"][-1]


@pytest.mark.parametrize("widget_name", ["antd", "antd_search", "antd_search_by_value", "react_select"])
def test_select_reaches_any_option(open_page, site, widget_name):
    task = open_page(build_react_page(site, widget_name))
    assert "password" not in task.view
    for option, expected in [("Spain", "Spain"), ("Region 3", "Region 3"), ("austria", "Austria")]:
        step = select_option(task, option)
        assert step["ok"], step["output"]
        assert expected in step["output"]
        assert save_form(task, site) == expected


def test_select_adds_to_a_multiple_select_that_stays_open(open_page, site):
    task = open_page(build_react_page(site, "antd_multiple"))
    for option in ("Spain", "Austria"):
        step = select_option(task, option)
        assert step["ok"], step["output"]
    save_form(task, site)
    assert site.posts == [b"Spain,Austria"]


def test_select_uses_a_virtual_list_that_is_already_open(open_page, site):
    task = open_page(build_react_page(site, "antd"))
    task.call_tool("click", ref=task.find_ref("Field", "combobox"))
    assert 'value="Norway"' in select_option(task, "Norway")["output"]


@pytest.mark.parametrize(
    ("option", "expected_error"), [("Atlantis", "No option is called"), ("south", "Several options match")]
)
def test_error_covers_the_whole_list_and_closes_it(open_page, site, option, expected_error):
    html = build_react_page(site, "antd").replace('"Austria"', '"South Sudan"')
    task = open_page(html.replace('"Spain"', '"South Korea"'))
    step = select_option(task, option)
    assert not step["ok"]
    assert expected_error in step["output"]
    assert '"South Sudan"' in step["output"]
    assert '"South Korea"' in step["output"]
    assert 'combobox "Field" collapsed' in task.call_tool("read")


@pytest.mark.parametrize("options", ["{}", "{minimumInputLength: 2}"], ids=["listed", "search_only"])
def test_select_works_on_a_select2_widget(open_page, site, options):
    serve_libraries(site)
    task = open_page(
        f"""<link rel=stylesheet href=/select2/dist/css/select2.css>{build_save_button("field.value")}
        <select id=field>{"".join(f"<option>{name}" for name in COUNTRIES)}</select>
        {JQUERY}<script src=/select2/dist/js/select2.js></script>
        <script>$(field).select2({options})</script>"""
    )
    task.call_tool("select", ref=task.find_ref("Austria", "combobox"), option="Spain")
    save_form(task, site)
    assert site.posts == [b"Spain"]
