"""Parameter extraction for values that the model reformatted, and requests in other languages."""

import tomllib

import pytest

from app.protocol.task import Step, Task
from app.routines.compiler.plugin_call import compile_plugin_call
from app.screens.tracing.provenance import is_computed_number
from tests.support.routines import find_ref_in_row

LOG = "<script>const log = (what) => fetch('/log', {method: 'POST', body: what})</script>"
FORM = f"""{LOG}<div><label>Name <input id=a></label><label>Day <input id=b></label>
    <label>Note <input id=c></label><button onclick="log([a.value, b.value, c.value])">Next</button></div>"""


def build_form_script(name, day, note):
    def perform_task(driver):
        for field, text in (("Name", name), ("Day", day), ("Note", note)):
            driver.act_on(field, "type", text=text)
        driver.act_on("Next")

    return perform_task


def build_table(button, *rows):
    body = "".join(f"<tr><td>{a}<td>{b}<td><button onclick=\"log('{a}')\">{button}</button>" for a, b in rows)
    return f"{LOG}<table><tr><th>Kunde<th>欠款<th>{body}</table>"


def test_reformatted_value_becomes_a_parameter_and_is_never_stale(app, save_routine, site):
    site.add_page("/", FORM)
    routine = save_routine(
        "book ada lovelace for 5 March", build_form_script("Ada Lovelace", "2027-03-05", "LOVELACE, A.")
    )
    assert tomllib.loads(routine.text)["request"].endswith("for {day} (but with note {note})")
    route = f"agent/routines/{routine.name}"
    app.post(f"{route}/parameters/name/rename", name="guest")
    assert 'needs a value for "note" too' in app.post_expecting_error(
        f"{route}/run", 400, params={"guest": "Bo Ek"}
    )
    routine.replay_for_result(day="2027-04-06")
    assert site.posts[1:] == [b"Ada Lovelace,2027-04-06,LOVELACE, A."]


def test_chinese_name_is_substituted_and_relative_date_has_no_default(app, save_routine, site):
    site.add_page("/", FORM)
    routine = save_routine("上给张伟订明天的房间", build_form_script("张伟", "2027年1月5日", "请联系张伟"))
    assert 'needs a value for "day"' in app.post_expecting_error(f"agent/routines/{routine.name}/run", 400)
    routine.replay_for_result(name="李娜", day="2027年2月1日")
    assert site.posts[1].decode() == "李娜,2027年2月1日,请联系李娜"


def test_output_variable_is_not_named_after_a_parameter_value(save_routine, site):
    def perform_task(driver):
        driver.act_on("Name", "type", text="Jörg", enter=True)
        return "Eingetragen, mit der Nummer 4711."

    handler = "said.textContent = value + ' Nummer: 4711'"
    site.add_page("/", f'<label>Name <input onchange="{handler}"></label><p id=said>')
    assert save_routine("trage Jörg ein", perform_task).replay_for_result(name="Eva") == "Done.\nNummer: 4711"


def test_number_in_chinese_text_is_read_on_each_replay(app, save_routine, site):
    site.add_page("/", "<p>余额：1200元<p>积分：35")
    routine = save_routine("上的余额是多少", lambda _: "你的余额是1200。")
    site.add_page("/", "<p>余额：87元<p>积分：36")
    assert routine.replay_for_result() == "Done.\n余额 元: 87" and not app.model.requests


@pytest.mark.parametrize(
    "request_, expected_action",
    [("erinnere den Kunden mit den höchsten Schulden", "model"), ("erinnere Globex", "click")],
)
def test_row_not_named_in_a_german_request_compiles_to_a_model_step(
    save_routine, site, request_, expected_action
):
    site.add_page("/", build_table("Erinnern", ("Acme", 50), ("Globex", 70)))
    routine = save_routine(
        request_, lambda p: p.call_tool("click", ref=find_ref_in_row(p, "Globex", "Erinnern")) and None
    )
    assert [step["do"] for step in tomllib.loads(routine.text)["steps"]] == ["navigate", expected_action]


def test_german_inferred_answer_and_password_are_not_stored(save_routine, site):
    def perform_task(driver):
        driver.act_on("Kennwort", "type", text="tr0ub4dor")
        return "Globex, mit 70."

    field = "<label>Kennwort <input type=password></label>"
    site.add_page("/", field + build_table("Erinnern", ("Acme", 50), ("Globex", 70)))
    routine = save_routine("wer hat mit dem Kennwort tr0ub4dor die höchsten Schulden?", perform_task)
    assert tomllib.loads(routine.text)["reason"] and "tr0ub4dor" not in routine.text


@pytest.mark.parametrize(
    "typed, lines, is_computed",
    [
        ("1200.50", ["Betrag: 1.200,50 €"], True),
        ("1.207,50", ["Netto: 1.200,00", "Porto: 7,50"], True),
        ("1,200", ["Net: 1,000", "Tax: 200.00"], True),
        ("12", ["Net: 1,200"], False),
    ],
)
def test_computed_amount_is_detected_in_any_number_format(typed, lines, is_computed):
    assert is_computed_number(typed, [(0, lines)]) == is_computed


def test_reformatted_plugin_argument_is_a_parameter():
    arguments = {"when": {"day": "2027-01-05"}, "short": "Lovelace A", "who": "Ada Lovelace", "urgent": True}
    step = Step(tool="diary.add", arguments=arguments, summary="", ok=True, output="")
    task = Task(channel="user_plugin", instruction="Meet Ada Lovelace tomorrow", steps=(step,))
    parameters = compile_plugin_call(task, "Meet").parameters
    assert list(parameters) == ["who", "day", "short"]
    assert (parameters["day"].default, parameters["short"].follows) == (None, ("who",))
