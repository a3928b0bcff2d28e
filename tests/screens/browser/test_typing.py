"""Typed text reaches the named element, or the step fails."""

import pytest

from tests.support.web_libraries import serve_libraries
from tests.support.widgets import build_masked_page, build_react_page, build_save_button, save_form

MASK_LIBRARIES = ["maskedinput", "imask", "inputmask"]
TITLE_FIELD = "<p><label>Title <input id=heading></label></p>"


def type_text(task, name, text, **options):
    """Returns the recorded step."""
    task.call_tool("type", ref=task.find_ref(name, "(?:textbox|combobox|spinbutton)"), text=text, **options)
    return task.api.get_task(task.id)["steps"][-1]


@pytest.mark.parametrize(
    ("text", "expected_html"),
    [("Tap drips", "<p>Tap drips</p>"), ("Кран течёт", "<p>Кран течёт</p>"), ("", "")],
)
def test_tinymce_receives_text_while_another_field_has_focus(open_page, site, text, expected_html):
    serve_libraries(site)
    task = open_page(f"""{TITLE_FIELD}<textarea id=description><p>Old text</p></textarea>
        {build_save_button("heading.value + '|' + tinymce.activeEditor.getContent()")}
        <script src=/tinymce/tinymce.js></script><script>
        tinymce.init({{selector: '#description', license_key: 'gpl'}})</script>""")
    type_text(task, "Title", "Leak")
    assert type_text(task, "", text)["ok"]  # the editor has no accessible name
    assert save_form(task, site) == f"Leak|{expected_html}"


@pytest.mark.parametrize("text", ["Tap drips", "First line\nSecond line"])
def test_quill_content_is_replaced(open_page, site, text):
    serve_libraries(site)
    task = open_page(f"""<link rel=stylesheet href=/quill/dist/quill.core.css>{TITLE_FIELD}
        <div id=editor><p>Old</p><p><b>text</b></p></div>{build_save_button("quill.getText()")}
        <script src=/quill/dist/quill.js></script>
        <script>quill = new Quill('#editor'); quill.root.ariaLabel = 'Body'</script>""")
    type_text(task, "Title", "Leak")
    assert type_text(task, "Body", text)["ok"]
    assert save_form(task, site) == f"{text}\n"


@pytest.mark.parametrize("origin", ["url", "other_url"])
@pytest.mark.parametrize(
    "editor",
    [
        "<body contenteditable aria-label=Body>Old",
        "<html aria-label=Body>Old<script>document.designMode = 'on'</script>",
        "<input aria-label=Body value=Old>",
    ],
)
def test_field_in_a_frame_receives_text_each_time(open_page, site, origin, editor):
    site.add_page("/editor", editor)
    task = open_page(f"{TITLE_FIELD}<iframe src={getattr(site, origin)}/editor></iframe>")
    for name, text in [("Body", "One"), ("Title", "Two"), ("Body", "Three")]:
        assert type_text(task, name, text)["ok"]
    content = task.call_tool("read")
    assert 'textbox "Title" value="Two"' in content
    assert 'textbox "Body" value="Three"' in content


@pytest.mark.parametrize("library", MASK_LIBRARIES)
def test_masked_field_holds_the_digits_in_order(open_page, site, library):
    task = open_page(build_masked_page(site, library))
    for text in ("5550134415", "(555) 013-4416", "555-013-4417", "555.013.4418"):
        type_text(task, "Name", "Ada")
        step = type_text(task, "Phone", text)
        assert step["ok"], step["output"]
        assert save_form(task, site) == f"Ada|(555) 013-{text[-4:]}"
    assert type_text(task, "Phone", "")["ok"]


@pytest.mark.parametrize("library", MASK_LIBRARIES)
def test_text_that_a_mask_rejects_fails_the_step(open_page, site, library):
    task = open_page(build_masked_page(site, library))
    for text in ("unknown", "555013441599"):
        assert not type_text(task, "Phone", text)["ok"]


def test_mask_that_restores_the_caret_late_is_typed_into_slowly(open_page):
    task = open_page("""<input id=field aria-label=Code onkeydown=''><script>field.oninput = () => {
        field.setSelectionRange(0, 0); setTimeout(() => field.setSelectionRange(99, 99), 60) }</script>""")
    step = type_text(task, "Code", "12345")
    assert step["ok"]
    assert 'value="12345"' in step["output"]


@pytest.mark.parametrize("listener", ["", "onkeydown=''"])
@pytest.mark.parametrize(
    ("attributes", "text", "expected_error"),
    [
        ("maxlength=4", "123456", "maxlength is 4"),
        ("type=number", "12 kg", "but holds"),
        (r"""oninput="value = value.replace(/\D/g, '')" """, "19.99", "but holds"),
        (r"""oninput="value = value.replace(/\D/g, '')" """, "-5", "but holds"),
        ("""oninput="value = value.replace('@', '')" """, "a@b.example", "but holds"),
        ("""value=old oninput="setTimeout(() => value = 'old', 30)" """, "new", "did not let the text in"),
    ],
)
def test_altered_text_fails_the_step_and_is_not_submitted(
    open_page, site, listener, attributes, text, expected_error
):
    task = open_page(f"<form action=/submitted><input aria-label=Field {attributes} {listener}></form>")
    step = type_text(task, "Field", text)
    assert not step["ok"]
    assert expected_error in step["output"]
    if "setTimeout" not in attributes:
        assert not type_text(task, "Field", text, enter=True)["ok"]
        assert not any("submitted" in path for path in site.hits)


@pytest.mark.parametrize(
    ("handler", "text", "expected_value"),
    [
        ("value = value.toUpperCase()", "straße 1", "STRASSE 1"),
        ("value = '$' + Number(value).toLocaleString('en')", "1200.50", "$1,200.5"),
        ("value = '+49 ' + value", "30 1234", "+49 30 1234"),
    ],
)
def test_formatted_text_is_accepted(open_page, handler, text, expected_value):
    step = type_text(open_page(f'<input aria-label=Field oninput="{handler}">'), "Field", text)
    assert step["ok"]
    assert f'value="{expected_value}"' in step["output"]


def test_error_does_not_quote_a_password(open_page):
    step = type_text(open_page("<input type=password aria-label=Key maxlength=6>"), "Key", "hunter2!")
    assert "maxlength is 6" in step["output"]
    assert "hunter" not in str(step)


def test_keys_do_not_follow_a_focus_change_into_another_field(open_page, site):
    task = open_page(f"""{TITLE_FIELD}<input aria-label=Note onkeyup="value.length == 2 && heading.focus()">
        {build_save_button("'title=' + heading.value")}""")
    step = type_text(task, "Note", "private")
    assert not step["ok"]
    assert "moved the focus" in step["output"]
    assert save_form(task, site) == "title="


@pytest.mark.parametrize(
    ("widget_name", "name", "text"),
    [
        ("antd_otp", "Character 1 of 4", "4821"),
        ("antd_tags", "Field", "red,blue,"),
        ("antd_number", "Field", "19.5"),
    ],
)
def test_widgets_that_move_typed_text_accept_it(open_page, site, widget_name, name, text):
    task = open_page(build_react_page(site, widget_name))
    step = type_text(task, name, text)
    assert step["ok"], step["output"]
    assert save_form(task, site) == text.rstrip(",")


@pytest.mark.parametrize("text", ["ab", "Юг", "東京", "é😀", "می\u200cرود", "a\u00a0b"])
def test_every_script_causes_the_same_key_events(open_page, site, text):
    task = open_page(
        f"""<input id=field aria-label=Field>{build_save_button("events.join()")}<script>events = []
        for (const type of ['keydown', 'keypress', 'input', 'keyup'])
            field.addEventListener(type, event => events.push(type + ' ' + (event.key ?? event.data)))
        </script>"""
    )
    type_text(task, "Field", text)
    expected = [
        f"{kind} {character}" for character in text for kind in ("keydown", "keypress", "input", "keyup")
    ]
    assert save_form(task, site).split(",") == expected
