import pytest

from tests.support.images import decode_last_image
from tests.support.model import call
from tests.support.servers import Response

LOG = "<p id=o></p><script>const say = text => o.append(text + ' ')</script>"
APPROVE, DENY = {"approve": True}, {"approve": False}


@pytest.mark.parametrize(
    ("how", "event"),
    [
        ({}, "click"),
        ({"how": "double"}, "dblclick"),
        ({"how": "right"}, "contextmenu"),
        ({"how": "hover"}, "mouseover"),
    ],
)
def test_pointer_sends_real_events(open_page, how, event):
    task = open_page(
        f"<p style='margin:99px'><button on{event}='say(event.type + event.isTrusted)'>It</button>{LOG}"
    )
    assert f"{event}true" in task.act_on("It", **how)


def test_hover_opens_a_menu(open_page):
    task = open_page(
        "<style>ul{display:none} nav:hover ul{display:block}</style><nav><a href=#>File</a><ul><li>"
        "<a href=#>Open</a></ul></nav>"
    )
    assert 'link "Open"' in task.act_on("File", how="hover")


@pytest.mark.parametrize("listener", ["", "onkeydown='void 0'"])
@pytest.mark.parametrize(
    "text", ["Grüße 你好 <a> café 😀 עברית", "x" * 300, ""], ids=["mixed", "long", "empty"]
)
def test_typing_replaces_the_content_exactly(open_page, site, listener, text):
    task = open_page(
        f"<input aria-label=Box value=old {listener}>"
        f"<button onclick=\"fetch('/got', {{method: 'POST', "
        'body: this.previousSibling.value})">Check</button>'
    )
    task.approves_changes = True
    task.call_tools(
        call("type", ref=task.find_ref("Box"), text=text), call("click", ref=task.find_ref("Check"))
    )
    assert site.posts == [text.encode()]


def test_typing_several_lines_sends_nothing(open_page, site):
    task = open_page("""<div contenteditable aria-label=Note onkeydown="event.key == 'Enter' &&
        fetch('/sent')">old <b>text</b></div>
        <form action=/sent><input aria-label=Line></form>""")
    assert 'value="one\\ntwo"' in task.act_on("Note", "type", text="one\ntwo")
    assert "only one line" in task.act_on("Line", "type", text="one\n")
    assert not any("sent" in hit for hit in site.hits)


def test_text_that_the_page_blocks_is_a_failed_action(open_page):
    task = open_page("<input aria-label=Box onkeydown='return false'>")
    assert "did not let the text in" in task.act_on("Box", "type", text="abc")


def test_code_is_distributed_across_single_character_inputs(open_page):
    box = "<input maxlength=1 aria-label={} oninput='this.nextSibling?.focus()'>"
    task = open_page("".join(map(box.format, "abc")))
    assert 'textbox "c" value="3"' in task.act_on("a", "type", text="123")


def test_type_sets_date_inputs_and_sliders(open_page):
    task = open_page(f"""<input type=date aria-label=Day onchange=say(this.value)><input type=range
        aria-label=Level max=10>
        <div role=slider tabindex=0 aria-label=Heat aria-valuenow=5 style='height:9px'
        onkeydown="this.ariaValueNow =
        Math.min(9, +this.ariaValueNow + (event.key == 'ArrowRight' ? 1 : -1))"></div>{LOG}""")
    assert "\n2027-03-09" in task.act_on("Day", "type", text="2027-03-09")
    assert "needs YYYY-MM-DD" in task.act_on("Day", "type", text="9 March")
    assert 'value="7"' in task.act_on("Level", "type", text="7")
    assert "within its range" in task.act_on("Level", "type", text="70")
    assert 'value="2"' in task.act_on("Heat", "type", text="2")
    assert "stopped at 9" in task.act_on("Heat", "type", text="20")


def test_select_works_on_a_native_dropdown(open_page):
    task = open_page(
        f"<select aria-label=Fruit onchange=say(this.value)>"
        f"<option>Apple<option value=p>Pear<option>Peach<option disabled>Fig</select>{LOG}"
    )
    assert 'combobox "Fruit" value="Pear"\n' in (output := task.act_on("Fruit", "select", option="pear"))
    assert "\np" in output
    assert 'No option is called "Pea". There are: "Apple", "Pear", "Peach", "Fig".' in task.act_on(
        "Fruit", "select", option="Pea"
    )
    assert "disabled" in task.act_on("Fruit", "select", option="Fig")


def test_select_options_are_rendered_again_when_they_change(open_page):
    task = open_page("""<select id=s aria-label=Town><option>Ayr</select>
        <button onclick="s.add(new Option('Ely'))">More</button>""")
    assert 'options: "Ayr", "Ely"' in task.act_on("More")


@pytest.mark.parametrize("closing", ["shut()", "setTimeout(shut, 50)"])
def test_offscreen_menu_that_closes_on_scroll_opens_on_the_first_click(open_page, closing):
    task = open_page(f"""<p style='height:3000px'></p><button onclick='m.hidden = false'>More</button>
        <p id=m hidden>Rename</p><p style='height:900px'></p>
        <script>const shut = () => m.hidden = true; onscroll = () => {closing}</script>""")
    task.call_tool("find", text="More")
    assert "Rename" in task.act_on("More")


def test_action_by_position_is_followed_by_a_screenshot(open_page):
    task = open_page("""<body style='margin:0'><svg width=200 height=200><rect width=200 height=200 /></svg>
        <script>const paint = colour => document.querySelector('rect').style.fill = colour
        onmousemove = e => paint(e.buttons ? 'blue' : 'lime'); ondblclick = () => paint('red')</script>""")
    task.call_tool("screenshot")
    for options, expected_channel in (({"how": "hover"}, 1), ({"dx": 30}, 2), ({"how": "double"}, 0)):
        assert "see the screenshot" in task.call_tool("click_at", x=100, y=100, **options)
        colour = decode_last_image(task).getpixel((100, 100))
        assert colour.index(max(colour)) == expected_channel


def test_select_works_on_a_custom_dropdown(open_page):
    task = open_page("""<div id=c role=combobox aria-label=City onclick="setTimeout(() =>
        l.hidden = false, 100)">None</div>
        <div id=l hidden style='height:60px;overflow:auto'></div><script>
        for (let n = 0; n < 99; n++) l.insertAdjacentHTML('beforeend', `<div role=option>Town ${n}</div>`)
        l.onclick = e => { c.textContent = e.target.textContent; l.hidden = true }</script>""")
    assert 'combobox "City" value="Town 88"' in task.act_on("City", "select", option="Town 88")


def test_dropdown_with_a_transparent_input_shows_its_value(open_page):
    task = open_page("""<label for=i>Fruit</label><div style='cursor:pointer;display:grid'
        onmousedown='l.hidden = false'>
        <input id=i role=combobox readonly style='opacity:0;grid-area:1/1'>
        <span id=v style='grid-area:1/1;z-index:1'>Fig</span></div>
        <p id=l hidden role=option onclick='v.innerText = "Kiwi"; l.hidden = true'>Kiwi</p>""")
    assert 'combobox "Fruit" value="Fig"' in task.view
    assert 'combobox "Fruit" value="Kiwi"' in task.act_on("Fruit", "select", option="Kiwi")


def test_virtual_list_receives_wheel_events(open_page):
    task = open_page("<div role=option onwheel='this.innerText = \"Row 9\"'>Row 1</div>")
    assert "Row 9" in task.act_on("Row 1", "scroll", direction="down")


def test_key_presses_reach_the_page(open_page):
    task = open_page(
        f"<script>onkeydown = e => e.key.length == 1 && say((e.ctrlKey || e.metaKey) + e.key)</script>{LOG}"
    )
    assert "truek" in task.call_tool("press", keys="ctrl+K")
    assert "falsej falsej" in task.call_tool("press", keys="j", times=2)
    assert "not one key" in task.call_tool("press", keys="hello")


def test_native_drag_and_drop(open_page):
    task = open_page(
        f"""<div draggable=true ondragstart="event.dataTransfer.setData('text', 'card')">Card</div>
        <div style='margin-top:99px' ondragover=event.preventDefault()
        ondrop="say('got ' + event.dataTransfer.getData('text'))">Done</div>{LOG}"""
    )
    assert "got card" in task.act_on("Card", "drag", to=task.find_ref("Done"))


def test_drag_by_pixels(open_page):
    task = open_page(
        f"""<b onmousedown='from = event.x'>Knob</b>{LOG}<script>onmouseup = e =>
        say('moved ' + (e.x - from))</script>"""
    )
    assert "moved 120" in task.act_on("Knob", "drag", dx=120)


@pytest.mark.parametrize(
    ("mutation", "error"),
    [
        ("b.replaceWith(b.cloneNode(true))", "stale"),
        ("b.disabled = true", "disabled"),
        ("v.hidden = false", 'covered by "Veil"'),
        ("b.hidden = true", "hidden"),
        ("b.textContent = 'Other'", "has changed"),
    ],
)
def test_unusable_element_error_names_the_cause(open_page, site, mutation, error):
    task = open_page(f"""<button onclick="{mutation}">Trick</button><p><button id=b
        onclick="fetch('/clicked')">It</button>
        <div id=v hidden style='position:fixed;inset:0' onclick="fetch('/clicked')">Veil</div>""")
    ref = task.find_ref("It")
    output = task.call_tools(call("click", ref=task.find_ref("Trick")), call("click", ref=ref))
    if error != "has changed":  # a change is an error only until the model has received it
        output = task.call_tool("click", ref=ref)
    assert error in output
    assert "/clicked" not in site.hits


def test_row_that_is_reused_for_other_data_is_not_clicked(open_page):
    task = open_page(f"""<ul id=u></ul>{LOG}<script>const names = ['Ada', 'Bob', 'Cy']
        u.innerHTML = names.map(name => `<li><span>${{name}}</span> <button>Archive</button>`).join('')
        u.querySelectorAll('button').forEach((button, n) => button.onclick = () => {{
            say('gone:' + names.splice(n, 1)); u.lastChild.remove()
            u.querySelectorAll('span').forEach((span, n) => span.textContent = names[n]) }})</script>""")
    last = task.find_ref("Archive")
    output = task.call_tools(call("click", ref=last - 2), call("click", ref=last - 1))
    assert 'has changed. It is now [2] button "Archive", in the row "Cy"' in output
    assert "gone:Cy" not in output


def test_page_that_moves_under_the_pointer_gets_no_click(open_page, site):
    task = open_page("""<p style='margin-top:200px'><button onmouseover='v.hidden = false'>It</button>
        <div id=v hidden style='position:fixed;inset:0' onclick="fetch('/clicked')">Veil</div>""")
    assert "nothing was clicked" in task.act_on("It")
    assert "/clicked" not in site.hits


def test_card_is_not_clicked_on_the_button_inside_it(open_page):
    task = open_page(f"""<div aria-label=Card onclick="say('card')" style='display:grid;place-items:center'>
        <button onclick="event.stopPropagation(); say('inner')"
        style='height:60px'>Inner</button>Text</div>{LOG}""")
    output = task.act_on("Card")
    assert "card" in output
    assert "inner" not in output


def test_batch_stops_when_the_page_changes(open_page, site):
    site.add_page("/two", "<p>Second</p><script>onkeydown = () => fetch('/pressed')</script>")
    task = open_page("<a href=/two>Next</a>")
    output = task.call_tools(call("click", ref=task.find_ref("Next")), call("press", keys="x"))
    assert "Second" in output
    assert "Not done" in output
    assert "/pressed" not in site.hits


def test_back_returns_to_the_previous_page(open_page, site):
    site.add_page("/two", "Second")
    task = open_page("First <a href=/two>Next</a>")
    task.act_on("Next")
    assert "First" in task.call_tool("back")


@pytest.mark.parametrize(
    "opener", ["<a href=/two target=_blank>Open</a>", "<button onclick=\"window.open('/two')\">Open</button>"]
)
def test_tabs_and_pop_ups(open_page, site, opener):
    site.add_page(
        "/two", Response("<title>Two</title>Second <button onclick=window.close()>Shut</button>", delay=0.2)
    )
    task = open_page(f"<title>One</title>First {opener}")
    output = task.act_on("Open")
    assert "Second" in output
    assert '(tabs: 1 "One", 2 (this one))' in output
    assert "another tab" in task.act_on("Open")
    assert "First" in task.call_tool("tab", number=1)
    task.call_tool("tab", number=2)
    output = task.act_on("Shut")
    assert "The tab closed." in output
    assert "First" in output
    assert "Second" in task.call_tool("navigate", url=f"{site.url}/two", new_tab=True)
    assert "First" in task.call_tool("tab", number=2, close=True)


def test_navigation_failure_is_reported(open_page, site):
    site.add_page("/cut", lambda handler: handler.connection.shutdown(2) or Response())
    task = open_page("Fine")
    assert "Could not open" in task.call_tool("navigate", url=f"{site.url}/cut")
    assert "status 404" in task.call_tool("navigate", url=f"{site.url}/missing")


@pytest.mark.parametrize(
    "control",
    [
        "<input id=f type=file aria-label=Attach>",
        "<input id=f type=file hidden><button onclick=f.click()>Attach</button>",
    ],
)
def test_upload_needs_approval(open_page, tmp_path, control):
    (file := tmp_path / "résumé.txt").write_text("my text")
    task = open_page(f"{control}{LOG}<script>f.onchange = async () => say(await f.files[0].text())</script>")
    assert "use upload" in task.act_on("Attach")
    assert (
        "my text" not in task.call_and_answer("upload", DENY, ref=task.find_ref("Attach"), path=str(file))[1]
    )
    request, output = task.call_and_answer("upload", APPROVE, ref=task.find_ref("Attach"), path=str(file))
    assert str(file) in request["text"]
    assert "my text" in output


def test_data_directory_cannot_be_uploaded(open_page, shared_app, tmp_path):
    (tmp_path / "link").symlink_to(shared_app.home.runtime)
    task = open_page("<input type=file aria-label=Attach>")
    assert "never be uploaded" in task.act_on("Attach", "upload", path=str(tmp_path / "link"))
    assert "There is no file" in task.act_on("Attach", "upload", path="nothing.txt")


@pytest.mark.parametrize(
    ("name", "control"),
    [
        ("served", "<a href=/file>Get</a>"),
        ("tabbed", "<a href=/file target=_blank>Get</a>"),
        ("named", "<a href=/file download>Get</a>"),
        (
            "made",
            "<a download=made.csv "
            "onclick=\"this.href = window.URL.createObjectURL(new Blob(['a,b']))\" href=#>Get</a>",
        ),
    ],
)
def test_download_is_saved_named_and_overwrites_nothing(open_page, site, shared_app, name, control):
    site.add_page(
        "/file",
        Response("a,b", headers={"Content-Disposition": f"attachment; filename={name}.csv"}, delay=0.1),
    )
    (shared_app.downloads / f"{name}.csv").write_text("mine")
    saved = shared_app.downloads / f"{name} (1).csv"
    task = open_page(control)
    assert f"Downloaded {saved}" in task.act_on("Get")
    finished_task = task.finish_task()
    assert str(saved) in finished_task["steps"][1]["summary"]
    assert str(saved) in finished_task["result"]
    assert (saved.read_text(), (shared_app.downloads / f"{name}.csv").read_text()) == ("a,b", "mine")


@pytest.mark.parametrize("kind", ["zip", "pdf"])
def test_opening_a_file_downloads_it(open_page, site, shared_app, kind):
    url = site.add_page(f"/direct.{kind}", Response("data", headers={"Content-Type": f"application/{kind}"}))
    assert f"Downloaded {shared_app.downloads / f'direct.{kind}'}" in open_page("Start").call_tool(
        "navigate", url=url
    )


def test_alert_is_reported(open_page):
    output = open_page(f"<button onclick=\"alert('Saved!'); say('after')\">Go</button>{LOG}").act_on("Go")
    assert 'The page said "Saved!".' in output
    assert "after" in output


def test_confirm_dialog_is_answered_by_the_user(open_page):
    task = open_page(f"<button onclick=\"say('answer ' + confirm('Sure?'))\">Go</button>{LOG}")
    request, output = task.call_and_answer("click", DENY, ref=task.find_ref("Go"))
    assert '"Sure?"' in request["text"]
    assert "answer false" in output
    assert "answer true" in task.call_and_answer("click", APPROVE, ref=task.find_ref("Go"))[1]


def test_prompt_dialog_is_rendered_as_a_snapshot(open_page):
    task = open_page(f"<button onclick=\"say('got ' + prompt('Name?', 'Bob'))\">Go</button>{LOG}")
    assert 'textbox "Name?" value="Bob"' in task.act_on("Go")
    assert "prompt first" in task.act_on("Go")
    assert "got Ada" in task.act_on("Name?", "type", text="Ada", enter=True)
    task.act_on("Go")
    assert "got null" in task.act_on("Cancel")


def test_prompt_that_a_click_by_position_opens_is_shown(open_page):
    task = open_page("""<button style='padding:50px' onclick="prompt('Name?')">Go</button>""")
    task.call_tool("screenshot")
    assert 'textbox "Name?"' in task.call_tool("click_at", x=40, y=40)
