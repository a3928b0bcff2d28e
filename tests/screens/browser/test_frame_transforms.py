"""Pointer input in frames whose coordinates are not a translation of the page's."""

import pytest

FRAME_CONTENT = """<body style='margin:0'><p id=log style='position:absolute;margin:0;top:40px'></p>
    <button style='position:absolute;left:240px;top:160px;width:50px;height:20px'
    onclick="log.append('Clicked')">Go</button>"""


@pytest.mark.parametrize("origin", ["url", "other_url"])
@pytest.mark.parametrize(
    ("wrapper_style", "frame_style"),
    [
        ("", "transform:scale(0.5)"),
        ("transform:scale(1.4);transform-origin:0 0", ""),
        ("zoom:0.6", ""),
        ("zoom:1.5", "scale:0.8 0.5"),
        ("transform:rotate(25deg)", "rotate:90deg"),
        ("", "transform:scaleX(-1) skewY(10deg)"),
    ],
)
def test_click_reaches_its_element(open_page, site, origin, wrapper_style, frame_style):
    site.add_page("/frame", FRAME_CONTENT)
    task = open_page(f"""<div style='margin:90px;width:340px;{wrapper_style}'><iframe width=300 height=200
        style='border:7px solid;padding:9px;{frame_style}' src={getattr(site, origin)}/frame></iframe>""")
    assert "Clicked" in task.act_on("Go")


def test_scaled_down_frame_is_visible_and_clickable_to_its_edge(open_page, site):
    site.add_page("/inner", FRAME_CONTENT)
    site.add_page(
        "/outer", "<iframe src=/inner width=300 height=200 style='margin:1500px 0 0 1500px;zoom:1.1'>"
    )
    task = open_page(
        "<iframe src=/outer width=2200 height=2000 style='scale:0.25;transform-origin:0 0'></iframe>"
    )
    assert "Clicked" in task.act_on("Go")


def test_click_by_position_names_the_element_under_it(open_page, site):
    site.add_page("/frame", FRAME_CONTENT)
    task = open_page("""<body style='margin:0'><iframe src=/frame width=300 height=200
        style='border:0;scale:0.5;transform-origin:0 0'></iframe>""")
    task.call_tool("screenshot")
    assert "Clicked" in task.call_tool("click_at", x=130, y=84)
    assert task.api.get_task(task.id)["steps"][-1]["summary"] == 'Click "Go"'
