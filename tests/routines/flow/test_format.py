"""Format 2: validation of nested steps, and seeded properties of the format and its templates."""

import itertools
import random

import pytest

from app.protocol.errors import InvalidInputError, NotFoundError
from app.routines.flow.plan import build_nodes, list_steps, load_callees
from app.routines.repository import StoredRoutine
from app.routines.schema import StepWarning
from app.routines.serialization import parse_routine, serialize_routine, validate_routine
from app.screens.matching import templates

BACK = {"do": "back"}
CONDITION = {"text": "Paid"}
TEXT_PARTS = [*"{}[]'\"\\#*=.%\n\t\x1b\x7f", "{x}", "{#}", "'''", '"""', "é", "绿", "😀", "word", " "]


def build_routine(*steps, name="Test", **fields):
    return validate_routine({"name": name, "channel": "browser_use", "steps": steps, **fields})


def build_loop(*steps, **fields):
    return {"do": "for_each", "into": "item", "at": {"column": "Id"}, "steps": steps, **fields}


def generate_text(generator):
    return "".join(generator.choices(TEXT_PARTS, k=generator.randrange(1, 8)))


def generate_steps(generator, numbers, depth=0):
    def generate_step():
        text = f"a{templates.escape_template(generate_text(generator))}{{customer}}"
        match generator.randrange(7 if depth < 3 else 5):
            case 0:
                return {"do": "type", "on": {"role": "textbox", "row": [text]}, "text": text}
            case 1:
                return {"do": "plugin", "name": "a.b", "arguments": {text: [text, {"n": 1.5}], "empty": {}}}
            case 2:
                return {"do": "skip", "when": {"value": text, "at_most": "5", "negate": True}}
            case 3:
                return {"do": "compute", "into": f"sum_{next(numbers)}", "sum": [text], "format": "1.234,5"}
            case 4:
                return {"do": "back", "warnings": [generate_text(generator)], "sends": []}
            case 5:
                return build_loop(
                    *generate_steps(generator, numbers, depth + 1), into=f"item_{next(numbers)}"
                )
        blocks = {key: generate_steps(generator, numbers, depth + 1) for key in ("steps", "otherwise")}
        return {"do": "if", "when": {"text": text}, **blocks}

    return [generate_step() for _ in range(generator.randrange(1, 4))]


@pytest.mark.parametrize("seed", range(25))
def test_generated_routine_survives_serialization_and_renaming(seed):
    routine = build_routine(
        *generate_steps(random.Random(seed), itertools.count()), parameters={"customer": {}}
    )
    assert parse_routine(serialize_routine(routine)) == routine
    renamed = routine.with_parameter_renamed("customer", "client")
    assert "{customer}" not in serialize_routine(parse_routine(serialize_routine(renamed)))
    assert renamed.with_parameter_renamed("client", "customer") == routine
    assert list_steps(build_nodes(routine, frozenset())) == routine.steps
    assert len(set(routine.step_digests)) == len([step.format_summary() for step in routine.all_steps])


def test_damaged_file_loads_or_gets_an_input_error():
    generator, error_count = random.Random(3), 0
    routine = build_routine(*generate_steps(random.Random(5), itertools.count()), parameters={"customer": {}})
    for _ in range(150):
        lines = serialize_routine(routine).split("\n")
        index = generator.randrange(len(lines))
        replacement = generator.choice(["1", "[]", "{}", '""', "[[1]]", '"{"', "true", "2027-01-01"])
        lines[index] = generator.choice(
            ["", f"{lines[index].partition('=')[0]}= {replacement}", "steps = [7]"]
        )
        try:
            parse_routine("\n".join(lines))
        except InvalidInputError:
            error_count += 1
    assert 50 < error_count < 150


def test_templates_treat_any_text_as_text():
    generator = random.Random(4)
    for _ in range(300):
        literal, value = generate_text(generator), f"v{generate_text(generator)}v"
        pattern = f"<{templates.escape_template(literal)} {{name}}>"
        text = templates.render_template(pattern, {"name": value})
        assert text == f"<{literal} {value}>"
        assert templates.list_variable_names(pattern) == ["name"]
        assert templates.matches_template(pattern, text, {"name": value})
        assert not templates.matches_template(pattern, text, {"name": "other"})


@pytest.mark.parametrize(
    ("steps", "message"),
    [
        ([BACK, build_loop()], "step 2: for_each needs steps"),
        ([build_loop(BACK, at=None)], "step 1: for_each needs either on or at"),
        ([build_loop(BACK, at=None, on={"role": "link"})], "step 1: on needs {item}"),
        ([build_loop(BACK, build_loop(BACK))], 'step 3: the name "item" is already in use'),
        (
            [build_loop(BACK), {"do": "navigate", "url": "{item}"}],
            "step 3: {item} has one value for each item",
        ),
        ([build_loop(BACK, {"do": "click", "on": {"colour": "red"}})], "step 3.on"),
        (
            [{"do": "if", "when": CONDITION, "steps": [BACK], "otherwise": [BACK, {"do": 1, "x": 1}]}],
            "step 4.x",
        ),
        ([{"do": "if", "when": {"value": "1"}, "steps": [BACK]}], "step 1.when"),
        ([{"do": "back", "when": CONDITION}], "step 1: back cannot have when"),
        ([{"do": "compute", "into": "day", "date": "soon"}], 'step 1: "soon" is not a date'),
        ([{"do": "compute", "into": "day", "date": "today", "format": "%Q"}], "step 1: The date format"),
        ([{"do": "compute", "into": "n", "sum": ["1"], "format": "0.00"}], "step 1: The number format"),
        ([{"do": "open_app", "name": "x"}], 'or set channel = "computer_use"'),
        ([build_loop(*[BACK] * 1000)], "it has 1,001 steps"),
    ],
)
def test_invalid_step_is_named(steps, message):
    with pytest.raises(InvalidInputError) as error:
        build_routine(*steps)
    assert message in str(error.value)


def test_digest_covers_nesting_but_not_warnings():
    branch = {"do": "if", "when": CONDITION}
    inside = build_routine({**branch, "steps": [BACK, BACK]})
    for other in ([{**branch, "steps": [BACK]}, BACK], [{**branch, "steps": [BACK], "otherwise": [BACK]}]):
        assert build_routine(*other).step_digests[2] != inside.step_digests[2]
    with_warning = build_routine({**branch, "steps": [BACK, {**BACK, "warnings": ["Check {this"]}]})
    assert with_warning.step_digests == inside.step_digests
    assert with_warning.warnings == [StepWarning(3, "Check {this")]


@pytest.mark.parametrize(
    ("call", "message"),
    [
        ({"name": "Cycle"}, 'Step 1 of "Cycle": Routines cannot run in a cycle: Test > Cycle > Test.'),
        ({"name": "Missing"}, 'Step 2 of "Test": There is no routine'),
        ({"name": "Leaf"}, 'needs a value for "id"'),
        ({"name": "Leaf", "arguments": {"id": 1, "x": 2}}, 'has no parameter "x"'),
        ({"name": "Leaf", "arguments": {"id": 1}, "outputs": ["total"]}, 'has no output "total"'),
    ],
)
def test_invalid_call_is_refused_before_the_run(call, message):
    routines = {
        "Test": build_routine(BACK, {"do": "run", **call}),
        "Cycle": build_routine({"do": "run", "name": "Test"}, name="Cycle"),
        "Leaf": build_routine(BACK, name="Leaf", parameters={"id": {}}),
    }

    def get_routine(name):
        if name not in routines:
            raise NotFoundError(f'There is no routine "{name}".')
        return StoredRoutine(name, None, routines[name])

    with pytest.raises(InvalidInputError) as error:
        load_callees(routines["Test"], get_routine)
    assert message in str(error.value)
