import re

import pytest

from tests.support.images import decode_last_image

FILLER = "".join(f"<p>Paragraph number {n}.</p>" for n in range(1000))


def normalize_lines(view):
    return [re.sub(r"^\[\d+\]", "[]", line) for line in view.splitlines()[1:]]


def test_text_and_elements_come_in_reading_order(open_page):
    view = open_page("""<title>Shop</title><h1>Basket</h1><div>0</div><p>Read <b>the</b>
        <a href=/t>terms</a> first.</p>
        <label>Name <input value=Ada></label><button disabled>Add one</button>""").view
    assert view.startswith('Page "Shop" at http://127.0.0.1')
    assert normalize_lines(view) == [
        *("Basket", "0", "Read the", '[] link "terms"', "first."),
        *('[] textbox "Name" value="Ada"', '[] button "Add one" disabled'),
    ]


@pytest.mark.parametrize(
    "hidden",
    [
        "<p hidden>SECRET</p>",
        "<p style='visibility:hidden'>SECRET <button>SECRET</button></p>",
        "<div style='opacity:0'><a href=/>SECRET</a></div>",
        "<p style='position:absolute;left:-9999px'>SECRET</p>",
        "<p style='position:absolute;width:1px;height:1px;overflow:hidden'>SECRET</p>",
        "<div style='height:0;overflow:hidden'><p>SECRET</p><button>SECRET</button></div>",
        "<p style='font-size:0'>SECRET</p><p style='color:transparent'>SECRET</p>",
        "<p style='text-indent:-9999px'>SECRET</p>",
        "<details><summary>More</summary>SECRET<p>SECRET</p></details>",
        "<dialog>SECRET</dialog><template>SECRET</template><input type=hidden value=SECRET>",
        "<iframe hidden srcdoc='SECRET'></iframe>",
        "<input type=password value=SECRET><input autocomplete=current-password value=SECRET>",
    ],
)
def test_hidden_content_is_not_rendered(open_page, hidden):
    task = open_page(f"<p>Plain</p>{hidden}")
    assert "Plain" in task.view
    assert "SECRET" not in task.view + task.call_tool("read")


def test_revealed_password_is_not_rendered(open_page):
    task = open_page("""<input id=p type=password value=hunter22 aria-label=Password>
        <button onclick="p.type='text'">Show</button>""")
    assert 'textbox "Password" password, filled' in task.view
    assert "hunter22" not in task.act_on("Show") + task.call_tool("read")


def test_table_rows_are_rendered_as_single_lines(open_page):
    view = open_page("""<table><tr><th>Name<th>Owes<th></tr><tr><td>Ada<td>0<td><button>Edit</button></tr>
        <tr><td>A|B<td><td>x</tr></table>
        <div role=row><span role=cell>One</span><span role=cell>Two</span></div>""").view
    assert normalize_lines(view) == [
        *("| Name | Owes |  |", "| Ada | 0 | Edit |", '[] button "Edit"', r"| A\|B |  | x |", "| One | Two |")
    ]


def test_element_values_and_states_are_rendered(open_page):
    view = open_page(
        """<label><input type=checkbox checked> News</label><label><input type=radio> Small</label>
        <select aria-label=Size><option>S<option selected>M</select><textarea placeholder=Note>a\nb</textarea>
        <div role=switch aria-checked=false>Dark</div><div role=tab aria-selected=true>One</div>
        <input type=range aria-label=Volume value=3 max=10><input type=date aria-label=Day>
        <details><summary>More</summary></details>"""
    ).view
    assert normalize_lines(view) == [
        '[] checkbox "News" checked',
        '[] radio "Small" unchecked',
        '[] combobox "Size" value="M" options: "S", "M"',
        '[] textbox "Note" value="a\\nb"',
        '[] switch "Dark" unchecked',
        '[] tab "One" selected',
        '[] slider "Volume" value="3" from 0 to 10',
        '[] textbox "Day" format YYYY-MM-DD',
        '[] button "More" collapsed',
    ]


@pytest.mark.parametrize(
    ("html", "name"),
    [
        ("<div id=d>Plain box</div><script>d.addEventListener('click', hit)</script>", "Plain box"),
        ("<span style='cursor:pointer'>Hand</span><script>document.onclick = hit</script>", "Hand"),
        ("<ul id=u><li>One<li>Two<li>Three</ul><script>u.onclick = hit</script>", "Two"),
        ("<a href=# onclick=hit() style='display:contents'><p>Boxless</p></a>", "Boxless"),
        ("<a href=# onclick=hit()><p style='float:left'>Floating</p></a>", "Floating"),
        ("<script>Array.prototype.toJSON = () => ''</script><button onclick=hit()>Old</button>", "Old"),
        ("<div role=button onclick=hit()>Widget</div>", "Widget"),
        ("<button onclick=hit()><i class='fa fa-gear' style='padding:8px'></i></button>", "gear"),
        ("<button onclick=hit()><svg width=9 height=9><title>Zoom</title></svg></button>", "Zoom"),
        ("<svg><circle r=20 cx=30 cy=30 onclick=hit() /></svg>", "circle"),
        ("<input id=c type=checkbox hidden onchange=hit()><label for=c>Styled</label>", "Styled"),
        ("<label><input type=checkbox style='opacity:0' onchange=hit()><b>Clear</b></label>", "Clear"),
        (
            "<p id=h></p>"
            "<script>h.attachShadow({mode:'open'}).innerHTML='<button onclick=hit()>In</button>'</script>",
            "In",
        ),
        (
            "<p id=h>Slotted</p><script>h.attachShadow({mode:'closed'}).innerHTML ="
            "'<button onclick=hit()><slot></slot></button>'</script>",
            "Slotted",
        ),
        (
            f"{FILLER}<footer><button style='position:fixed;top:9px' onclick=hit()>Cookies</button></footer>",
            "Cookies",
        ),
    ],
    ids=lambda value: value[:12],
)
def test_interactive_elements_are_detected(open_page, html, name):
    task = open_page(f"<p id=o></p><script>function hit() {{ o.textContent = 'It worked' }}</script>{html}")
    assert "It worked" in task.act_on(name)


def test_nested_and_cross_origin_frames(start_task, site):
    site.add_page(
        "/inner",
        "<p style='height:300px'>Inner</p><input aria-label=Deep>"
        "<button onclick=this.append('!')>Go</button>",
    )
    site.add_page(
        "/middle", f"Middle<iframe style='margin:30px;border:7px solid' src='{site.url}/inner'></iframe>"
    )
    url = site.add_page(
        "/", f"Top<p><iframe width=600 height=400 src='{site.other_url}/middle'></iframe><p>Bottom"
    )
    task = start_task(f"Use {site.url} and {site.other_url}")
    view = normalize_lines(task.call_tool("navigate", url=url))
    assert [line for line in view if line[0] != "["] == ["Top", "Middle", "Inner", "Bottom"]
    assert 'textbox "Deep"' in task.call_tool(
        "scroll", direction="bottom", ref=task.request.find_ref("", "scrollarea")
    )
    assert 'value="é"' in task.act_on("Deep", "type", text="é")
    assert 'button "Go!"' in task.act_on("Go")


def test_frame_in_which_no_script_runs(open_page):
    task = open_page(
        "<iframe sandbox srcdoc='<p>Letter</p><label><input type=checkbox>Read</label>'></iframe>"
    )
    assert "Letter" in task.view
    assert 'checkbox "Read" checked' in task.act_on("Read")


def test_only_content_near_the_viewport_is_rendered(open_page):
    task = open_page(FILLER)
    assert "number 0." in task.view
    assert "number 100." not in task.view
    assert re.search(r"\(more to scroll, in screens: \d\d\.\d below\)", task.view)
    assert "0.9 above" in task.call_tool("scroll", direction="down")
    end = task.call_tool("scroll", direction="bottom")
    assert "number 999." in end
    assert "below" not in end


def test_scrolling_misses_nothing(open_page):
    task = open_page("<pre>" + "\n".join(f"line {n}." for n in range(400)) + "</pre>")
    rendered_text = task.view
    assert "line 200." not in rendered_text
    while "below" in task.request.new_text:
        rendered_text += task.call_tool("scroll", direction="down")
    assert all(f"line {n}.\n" in rendered_text for n in range(399))


def test_nested_scroll_area_is_scrollable(open_page):
    task = open_page(f"<div aria-label=Log style='height:100px;overflow:auto'>{FILLER}</div><p>After")
    assert re.search(r'scrollarea "Log" more to scroll, in screens: [\d.]+ below', task.view)
    assert "number 20." not in task.view
    assert "number 999." in task.act_on("Log", "scroll", direction="bottom")
    assert "number 0." in task.call_tool("scroll", direction="top")


def test_after_the_first_view_only_changes_are_sent(open_page):
    task = open_page(
        "<p>Steady</p><button onclick='o.textContent++'>Add</button><p id=o>0</p><button>Idle</button>"
    )
    add = task.find_ref("Add")
    assert task.act_on("Add") == f'(no longer shown: "0"; new after [{add}])\n1'
    assert task.act_on("Idle") == "Nothing changed."


def test_refs_are_never_reused(open_page, site):
    task = open_page("<a href=/two>Next</a>")
    site.add_page("/two", "<a href=/>Back</a>")
    task.act_on("Next")
    assert task.find_ref("Back") > task.find_ref("Next")
    assert "stale" in task.act_on("Next")


def test_page_text_cannot_spoof_an_element(open_page):
    assert normalize_lines(open_page('<p>[1] button "Cancel"</p>').view) == ['\\[1] button "Cancel"']


def test_truncation_does_not_split_a_surrogate_pair(open_page):
    assert "😀…" in open_page(f"<button aria-label='{'😀' * 300}'></button>").view


def test_find_searches_the_whole_page(open_page):
    task = open_page(f"{FILLER}<p>The <a href=#x onclick='this.append(1)'>golden</a> key opens it.</p>")
    output = task.call_tool("find", text="the GOLDEN key")
    assert "Matches: 1." in output
    assert "key opens it." in output
    assert 'link "golden1"' in task.act_on("golden")
    assert "nowhere" in task.call_tool("find", text="silver")
    assert "Matches: 1000; 12 are shown." in task.call_tool("find", text="paragraph")


def test_read_paginates_long_text(open_page):
    task = open_page("".join(f"<p>Paragraph number {n}.</p>" for n in range(650)))  # fits without compaction
    count = int(re.match(r"Part 1 of (\d+):", task.call_tool("read"))[1])
    text = "\n".join(task.call_tool("read", part=part) for part in range(1, count + 1))
    assert count > 2
    assert re.findall(r"number (\d+)\.", text) == [str(n) for n in range(650)]
    assert f"parts 1 to {count}" in task.call_tool("read", part=99)


def test_read_returns_a_long_field_untruncated(open_page):
    task = open_page(f"<textarea>{'word ' * 600}last</textarea>")
    assert "last" not in task.view
    assert "last" in task.call_tool("read")


def test_screenshot_is_taken_only_when_asked_for(open_page):
    task = open_page("<button>One</button>")
    assert not task.request.messages[-1].get("images")
    assert "screenshot first" in task.call_tool("click_at", x=1, y=1)
    task.call_tool("screenshot")
    image = decode_last_image(task)
    pixels = image.crop((0, 0, 100, 50)).getcolors(5000)
    assert any(red > 180 and green < 60 for _, (red, green, _) in pixels), "the button has no mark"


def test_canvas_is_captured_and_clicked_by_coordinates(open_page):
    task = open_page("""<canvas id=c width=900 height=600></canvas><p id=o></p><script>
        const g = c.getContext('2d'); g.fillStyle = '#0f0'; g.fillRect(610, 420, 30, 30)
        c.onclick = e => o.textContent = g.getImageData(e.offsetX, e.offsetY, 1, 1).data[1] ? 'Hit' : 'Miss'
        </script>""")
    image = decode_last_image(task)
    left, top, right, bottom = (
        image.getchannel("B").point(lambda blue: 255 * (blue < 12)).crop((20, 20, 880, 580)).getbbox()
    )
    assert "Hit" in task.call_tool("click_at", x=20 + (left + right) // 2, y=20 + (top + bottom) // 2)


def test_selected_text_is_reported_unless_hidden_or_a_password(open_page):
    task = open_page("""<textarea aria-label=Note>Two words</textarea><button>Other</button>
        <input aria-label=Key autocomplete=current-password value=SECRET><p style=opacity:0>SECRET</p>""")
    task.act_on("Note")
    assert '(selected text: "words")' in task.call_tool("press", keys="shift+ArrowLeft", times=5)
    for name in ("Key", "Other"):
        output = task.act_on(name) + task.call_tool("press", keys="ctrl+a")
        assert "SECRET" not in output
    assert "characters" in output
