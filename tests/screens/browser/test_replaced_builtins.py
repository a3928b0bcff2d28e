"""A page can be seen and used whatever its scripts do to the built-ins."""

import pytest

from tests.support.web_libraries import serve_libraries

FORM = """<h1>Old shop</h1><form><table><tr><td>Name<td><input id=customer aria-label=Name>
<tr><td>Size<td><select id=size aria-label=Size><option>Small<option>Large</select></table>{controls}
<button type=button onclick="setTimeout(save, 100)">Show</button></form><p id=result></p>
<script>const customerField = customer, sizeField = size, resultText = result.appendChild(new Text());
function save() {{ resultText.data = 'Got ' + customerField.value + ':' + sizeField.value }}
function fail() {{ throw 'replaced by the page' }}
function replaceMethods(owner) {{
  const names = getNames(owner);
  for (let i = 0; i < names.length; i++) {{
    if (names[i] !== 'constructor' && typeof getDescriptor(owner, names[i]).value === 'function')
      owner[names[i]] = fail;
  }}
}}
const getNames = Object.getOwnPropertyNames, getDescriptor = Object.getOwnPropertyDescriptor</script>
<script>{script}</script>"""

SCRIPTS = {
    "Array": "replaceMethods(Array); replaceMethods(Array.prototype)",
    "Object": "replaceMethods(Object); replaceMethods(Reflect); replaceMethods(Math)",
    "String": "replaceMethods(String.prototype)",
    "RegExp": "replaceMethods(RegExp.prototype)",
    "Function": "replaceMethods(Function.prototype)",
    "collections": "for (const type of [Map, Set, WeakMap, WeakSet]) replaceMethods(type.prototype)",
    "Promise": "replaceMethods(Promise); replaceMethods(Promise.prototype)",
    "then": "Object.prototype.then = () => {}",
    "iterators": "[[], '', new Map(), new Set()].forEach(iterable =>"
    " Object.getPrototypeOf(iterable[Symbol.iterator]()).next = fail)",
    "Symbol.iterator": "[Array, String, Map, Set, NodeList].forEach(type =>"
    " type.prototype[Symbol.iterator] = fail)",
    "constructors": "Map = Set = WeakRef = Promise = Node = Event = Element = Array = Object = Symbol = fail",
    "eval": "window.eval = fail",
    "toJSON": "JSON = {}; Object.prototype.toJSON = Array.prototype.toJSON = String.prototype.toJSON = fail",
    "Object.prototype": "for (const name of ['label', 'text', 'frame', 'get', 'id', 'point', 'whole'])"
    " Object.prototype[name] = fail",
    "DOM": "for (const type of [EventTarget, Node, Element, HTMLElement, Document, Range])"
    " replaceMethods(type.prototype)",
    "timers": "requestAnimationFrame = queueMicrotask = getComputedStyle = performance.now = fail",
    "declarations": "let innerHeight = 0, scrollY = 9999; var innerWidth = 0; class Node {}",
}


def fill_in_form(task):
    assert "Old shop" in task.view
    assert 'value="Ada"' in task.act_on("Name", "type", text="Ada")
    assert 'value="Large"' in task.act_on("Size", "select", option="Large")
    assert "Got Ada:Large" in task.act_on("Show")


@pytest.mark.parametrize("script", SCRIPTS.values(), ids=SCRIPTS)
def test_page_that_replaces_builtins_can_be_used(open_page, script):
    fill_in_form(open_page(FORM.format(script=script, controls="")))


def test_page_code_runs_with_its_own_overrides(open_page):
    report = "result.append('Overrides: ' + ({}.then === fail && [][Symbol.iterator] === fail))"
    controls = f"""<button type=button onclick="setTimeout(() => {report}, 50)">Report</button>"""
    script = "Object.prototype.then = Array.prototype[Symbol.iterator] = fail"
    assert "Overrides: true" in open_page(FORM.format(script=script, controls=controls)).act_on("Report")


def test_page_with_prototype_js_can_be_used(open_page, site):
    serve_libraries(site)
    library = "<script src=/prototype-js-core/prototype.js></script>"
    task = open_page(library + FORM.format(script="document.title = Prototype.Version", controls=""))
    assert 'Page "1.7.3"' in task.view
    fill_in_form(task)


def test_named_elements_do_not_shadow_dom_properties(open_page):
    form_properties = """id children matches localName parentElement parentNode firstChild nextSibling
        nodeType getAttribute querySelectorAll getBoundingClientRect shadowRoot assignedSlot
        onclick control"""
    document_properties = "body title documentElement activeElement createRange querySelectorAll readyState"
    controls = [f"<input type=hidden name={name}>" for name in form_properties.split()]
    controls += [f"<img name={name}>" for name in document_properties.split()]
    fill_in_form(open_page(FORM.format(script="", controls="".join(controls))))


@pytest.mark.parametrize("cross_site", [False, True])
def test_frame_that_replaces_builtins_can_be_used(open_page, site, cross_site):
    script = f"{SCRIPTS['Array']}; {SCRIPTS['eval']}"
    site.add_page("/frame", FORM.format(script=script, controls=""))
    origin = site.other_url if cross_site else site.url
    html = f"<iframe src={origin}/frame height=400></iframe><script>window.eval = null</script>"
    fill_in_form(open_page(html))


def test_frame_can_be_used_after_it_changes_process(open_page, site):
    site.add_page("/first", f"First <a href={site.other_url}/second>Leave</a>")
    site.add_page("/second", f"Second <a href={site.url}/third>Return</a>")
    site.add_page("/third", "Third")
    task = open_page("<iframe src=/first></iframe>")
    assert "Second" in task.act_on("Leave")
    assert "Third" in task.act_on("Return")
