"""Routines on pages with common real-world markup: banners, frames, popups and long tables."""

from urllib.parse import parse_qs, urlsplit

from tests.support.app import wait_until
from tests.support.routines import find_ref_in_row
from tests.support.servers import Response

LOG = "<script>const log = (what) => fetch('/log', {method: 'POST', body: what})</script>"
COOKIES = """<div role=dialog style="position:fixed;inset:0;background:#eee"><p>We use cookies.
    <button onclick="this.closest('div').remove()">Accept all</button></div>"""
SEARCH = (
    "<nav><a href=/>Home</a></nav><form action=/search><input type=search name=q placeholder=Search></form>"
)
PRICES = {"Green Kettle": "19.90", "Green Kettle Lid": "2.10", "Red Mug": "4.00", "Red Mug Set": "15.00"}


def test_search_and_read_with_a_one_time_cookie_banner(app, save_routine, site):
    def render_results(handler):
        query = parse_qs(urlsplit(handler.path).query)["q"][0]
        matches = [name for name in reversed(PRICES) if query.lower() in name.lower()]
        items = "".join(f"<li><a href='/p/{name.replace(' ', '-')}'>{name}</a> in stock" for name in matches)
        return Response(f"{SEARCH}<h1>Results for {query}</h1><ul>{items}</ul>")

    def perform_task(driver):
        driver.act_on("Accept all")
        driver.act_on("Search", "type", text="Green Kettle", enter=True)
        driver.call_tool("click", ref=driver.find_ref("Green Kettle", "link"))
        return "The Green Kettle costs €19.90."

    site.add_page("/", SEARCH + COOKIES)
    site.add_page("/search", render_results)
    for name, price in PRICES.items():
        site.add_page(
            f"/p/{name.replace(' ', '-')}",
            f"{SEARCH}<h1>{name}</h1><dl><dt>Price<dd>€{price}<dt>Shipping<dd>€3.00</dl>",
        )
    routine = save_routine("look up the price of the Green Kettle", perform_task)
    assert routine.replay_for_result() == "The Green Kettle costs €19.90."
    site.add_page("/", SEARCH)
    assert routine.replay_for_result(search="Red Mug") == "The Red Mug costs €4.00."
    assert not app.model.requests


def test_replay_handles_rerendered_list_frame_popup_and_alert(save_routine, site):
    def perform_task(driver):
        driver.act_on("New item", "type", text="Milk", enter=True)
        driver.call_tool("click", ref=find_ref_in_row(driver, "Eggs", "Put away"))
        driver.act_on("Details")
        driver.act_on("Colour", "select", option="Blue")
        driver.act_on("Check")

    page = f"""{LOG}<input placeholder="New item" onkeydown="if (event.key == 'Enter') {{
        items.push(this.value); this.value = ''; draw() }}"><ul id=list></ul>
        <a href=/two target=_blank>Details</a>
        <script>let items = ['Tea', 'Eggs'];
        const draw = () => {{ log(items); list.innerHTML = items.map((item, at) =>
          `<li>${{item}} <button onclick="items.splice(${{at}}, 1); draw()">Put away</button>`).join('') }};
        draw()</script>"""
    site.add_page("/", page)
    site.add_page("/two", f"<iframe src='{site.url}/inner' height=300></iframe>")
    inner = f"""{LOG}<div role=combobox aria-label=Colour id=box onclick="options.hidden = false">None</div>
        <div id=options hidden onclick="box.textContent = event.target.textContent; this.hidden = true">
        <div role=option>Red</div><div role=option>Blue</div></div>
        <button onclick="log(box.textContent); alert('All good')">Check</button>"""
    site.add_page("/inner", inner)
    routine = save_routine("add Milk, put Eggs away, and check it in Blue", perform_task)
    site.posts.clear()
    routine.replay_for_result(new_item="Jam", row="Tea", colour="Red")
    assert site.posts == [b"Tea,Eggs", b"Tea,Eggs,Jam", b"Eggs,Jam", b"Red"]
    site.add_page("/inner", inner.replace("All good", "Out of stock"))
    assert "Out of stock" in routine.replay_for_error()


def test_replay_handles_offscreen_row_and_relative_date(app, save_routine, site):
    def perform_task(driver):
        driver.act_on("Day", "type", text="2027-01-05")
        driver.call_tool("scroll", direction="down")
        driver.call_tool("find", text="Order 1590")
        driver.call_tool(
            "click", ref=int(driver.request.new_text.split("Order 1590")[-1].split("[")[1].split("]")[0])
        )

    rows = "".join(
        f"""<tr><td>Order {n}<td>Open<td><button onclick="log('{n} ' + day.value); this.disabled = true;
        this.parentNode.previousSibling.textContent = 'Planned'">Plan</button>"""
        for n in range(1000, 1600)
    )
    site.add_page("/", f"{LOG}<label>Day <input type=date id=day></label><table>{rows}</table>")
    routine = save_routine("plan order 1590 for tomorrow", perform_task)
    assert 'needs a value for "day"' in app.post_expecting_error(f"agent/routines/{routine.name}/run", 400)
    routine.replay_for_result(day="2027-03-01", order=1400)
    assert site.posts == [b"1590 2027-01-05", b"1400 2027-03-01"]


def test_late_banner_is_dismissed_and_fixed_bar_is_scrolled_past(save_routine, site):
    def perform_task(driver):
        driver.act_on("Accept all")
        driver.act_on("Name", "type", text="Ada")
        driver.call_tool("read")
        driver.act_on("Ring")

    field = '<label>Name <input oninput="notice.hidden = false"></label>'
    page = (
        f"""{LOG}<div>{field}<p style="margin-top:150vh"><button onclick="log('rung')">Ring</button></div>"""
    )
    site.add_page("/", f"{page}<div id=notice>{COOKIES}</div>")
    routine = save_routine("ring for Ada", perform_task)
    bar = '<div style="position:fixed;inset:auto 0 0;height:120px;background:#eee">Sale!</div>'
    site.add_page("/", f"{page}<div id=notice hidden>{COOKIES}</div>{bar}")
    routine.replay_for_result()
    assert site.posts == [b"rung"] * 2


def test_password_in_the_request_is_not_stored_and_iteration_uses_a_model(app, save_routine, site):
    def perform_task(driver):
        driver.act_on("Password", "type", text="tr0ub4dor")
        driver.call_tool("click", ref=find_ref_in_row(driver, "Acme", "Remind"))

    rows = "".join(f"<li>{name} <button>Remind</button>" for name in ("Acme", "Globex"))
    site.add_page("/", f"<label>Password <input type=password></label><ul>{rows}</ul>")
    routine = save_routine("get in with tr0ub4dor and remind every late customer", perform_task)
    assert "tr0ub4dor" not in routine.text
    task_id = routine.start_replay()
    assert "Type the password" in app.answer_request(task_id, approve=True)["text"]
    app.wait_for_status(task_id, "completed")
    assert app.model.requests[0].task.startswith("Do all the rest of the task.")


def test_card_is_dragged_and_a_file_is_attached(app, save_routine, site, tmp_path):
    def serve_board(*names):
        cards = "".join(f"<li draggable=true ondragstart='held = this'>{name}</li>" for name in names)
        drop = "ondragover='return false' ondrop='log(held.textContent + id); lastChild.append(held)'"
        lanes = "".join(
            f"<div role=listbox aria-label={lane} id={lane} {drop} style='height:90px'><ul></ul></div>"
            for lane in ("Doing", "Ready")
        )
        attach = "onchange='files[0].text().then(log); said.textContent = files[0].name'"
        file = f"<input type=file id=file hidden {attach}><button onclick='file.click()'>Choose</button>"
        site.add_page(
            "/",
            f"{LOG}<ul>{cards}</ul>{lanes}<label>Scan <input type=file {attach}></label>{file}<p id=said>",
        )

    def perform_task(driver):
        driver.act_on("Paint", "drag", to=driver.find_ref("Ready"))
        for name in ("Scan", "Choose"):
            driver.call_and_answer(
                "upload", {"approve": True}, ref=driver.find_ref(name), path=str(tmp_path / "one")
            )

    for name in ("one", "two"):
        (tmp_path / name).write_text(name)
    serve_board("Sand", "Paint")
    routine = save_routine(f"move Paint to Ready, and attach {tmp_path / 'one'}", perform_task)
    serve_board("Paint", "Glue", "Sand")
    task_id = routine.start_replay(item="Glue", file=str(tmp_path / "two"))
    for _ in range(2):
        assert "two" in app.answer_request(task_id, approve=True)["text"]
    app.wait_for_status(task_id, "completed")
    wait_until(lambda: site.posts == [b"PaintReady", b"one", b"one", b"GlueReady", b"two", b"two"])
    assert not app.model.requests
