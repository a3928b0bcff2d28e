"""Text that a person cannot see is left out of what the model reads, and all other text stays."""

import re

import pytest

IMAGE = "data:image/svg+xml,%3Csvg xmlns=%27http://www.w3.org/2000/svg%27%3E%3C/svg%3E"
LIGHT_PAGE = f"""<style>p {{ margin: 0 }} .white {{ color: #fff }} .hero {{ position: relative }}
.layer, .shaded::before {{ content: ""; position: absolute; inset: 0; z-index: -1; background: navy }}
.generated::after {{ content: "hidden-generated"; color: #fff }}</style>
<p class=white>hidden-white</p><p style="color: #fafafa">hidden-near</p>
<p style="color: oklch(1 0 0)">hidden-oklch</p><p style="color: rgb(0 0 0 / 2%)">hidden-alpha</p>
<div style="opacity: .1"><p style="opacity: .1">hidden-opacity</p></div>
<p style="-webkit-text-fill-color: transparent">hidden-fill</p><p class=generated>shown-host</p>
<div style="background: navy"><p><b style="color: navy">hidden-navy</b> <b class=white>shown-navy</b></div>
<label>shown-label <span class=white>hidden-label</span><input></label>
<button style="background: #fff">shown-button <span class=white>hidden-button</span></button>
<p style="color: #ccc">shown-gray</p>
<p class=white style="background: linear-gradient(navy, teal)">shown-gradient</p>
<p class=white style="background: url('{IMAGE}')">shown-image</p>
<p style="background: linear-gradient(red, blue) text; color: transparent"><b>shown-clipped</b></p>
<div class=hero><div class=layer></div><p class=white>shown-sibling</p></div>
<div class="hero shaded"><p class=white>shown-pseudo</p></div>
<div style="display: grid"><img src="{IMAGE}" style="grid-area: 1/1; width: 100%; height: 20px">
<p class=white style="grid-area: 1/1">shown-grid</p></div>
<p class=white style="text-shadow: 0 0 2px #000">shown-shadow</p>
<p class=white style="mix-blend-mode: difference">shown-blend</p>
<svg height=20 width=300><rect width=100 height=20 /><text y=15 fill=white>shown-svg</text>
<text x=150 y=15 fill=white>hidden-svg</text></svg>
<iframe height=40 srcdoc="shown-frame <span style='color: #fff'>hidden-frame</span>"></iframe>
<span style="background: navy; display: inline-block">
<iframe height=40 srcdoc="<span style='color: #fff'>shown-backdrop</span>"></iframe></span>"""
DARK_CONTENT = "<p>shown-default</p><p style='color: #121212'>hidden-dark</p>"
PAGES = {
    "light": LIGHT_PAGE,
    "dark property": f"<style>:root {{ color-scheme: dark }}</style>{DARK_CONTENT}",
    "dark meta": f"<meta name=color-scheme content=dark>{DARK_CONTENT}",
    "below the viewport": f"<p>shown-top<div style='height: 3000px'></div>{LIGHT_PAGE}",
}


@pytest.mark.parametrize("name", PAGES)
def test_only_visible_text_reaches_the_model(open_page, name):
    task = open_page(PAGES[name])
    text = task.call_tool("read")
    assert "hidden-" not in task.view + text + task.call_tool("find", text="hidden")
    expected_markers = set(re.findall(r"shown-\w+", PAGES[name]))
    assert set(re.findall(r"shown-\w+", text)) == expected_markers
