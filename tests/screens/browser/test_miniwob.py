"""MiniWoB++ through the real product, scored by its reward function.

A solver replaces the model: it yields replies, and reads only the model request.
"""

import re
from datetime import datetime

import pytest

from benchmarks.miniwob import run_episode
from tests.support.model import call, finish

SOLVERS = {}


def register_solver(*task_types):
    return lambda solver: SOLVERS.update(dict.fromkeys(task_types, solver))


class Observation:
    request = None
    goal = ""

    def match_goal(self, pattern):
        return re.search(pattern, self.goal).groups()

    def find_refs(self, pattern, text=None):
        """Return the refs of the elements that match `pattern` in `text` or the latest tool result."""
        return [int(ref) for ref in re.findall(rf"^\[(\d+)\] {pattern}", text or self.request.new_text, re.M)]

    def build_click(self, name, role=r"\w+", **options):
        return call("click", ref=self.request.find_ref(name, role), **options)

    def build_type(self, text, index=0):
        return call(
            "type",
            ref=sorted(set(self.find_refs("(?:textbox|spinbutton)", self.request.text)))[index],
            text=text,
        )

    @property
    def submit_call(self):
        return self.build_click("Submit")


@register_solver("click-button", "click-link", "unicode-test")
def _(observation):
    yield [observation.build_click(*observation.match_goal(r'"(.+)"'))]


@register_solver("click-checkboxes", "click-option")
def _(observation):
    names = observation.match_goal("Select (.+) and click")[0].split(", ")
    yield [*(observation.build_click(name) for name in names if name != "nothing"), observation.submit_call]


@register_solver("choose-list", "click-scroll-list")
def _(observation):
    [box], names = (
        observation.find_refs("(?:combobox|listbox)"),
        observation.match_goal("Select (.+) from the")[0].split(", "),
    )
    yield [call("select", ref=box, option=names), observation.submit_call]


@register_solver("click-collapsible-2", "click-tab-2")
def _(observation):
    [name], tabs = observation.match_goal(r'link "(.+)"'), observation.find_refs("tab ")
    while f'clickable "{name}"' not in observation.request.new_text:
        yield [call("click", ref=tabs.pop())]
    yield [observation.build_click(name)]


@register_solver("click-dialog")
def _(observation):
    yield [observation.build_click("Close", "button")]


@register_solver("click-menu")
def _(observation):
    *path, last = observation.match_goal("Select (.+)")[0].split(">")
    for name in path:
        yield [observation.build_click(name, how="hover")]
    yield [observation.build_click(last)]


@register_solver("enter-text")
def _(observation):
    [text] = observation.match_goal(r'"(.+)"')
    yield [observation.build_type(text), observation.submit_call]


@register_solver("enter-date")
def _(observation):
    month, day, year = observation.match_goal(r"(\d+)/(\d+)/(\d+)")
    yield [observation.build_type(f"{year}-{month}-{day}"), observation.submit_call]


@register_solver("login-user")
def _(observation):
    user, password = observation.match_goal(r'"(.+)" and the password "(.+)"')
    yield [
        observation.build_type(user),
        observation.build_type(password, 1),
        observation.build_click("Login"),
    ]


@register_solver("read-table")
def _(observation):
    [field] = observation.match_goal("value of (.+) into")
    yield [
        observation.build_type(re.search(rf"\| {field} \| (.+) \|", observation.request.new_text)[1]),
        observation.submit_call,
    ]


@register_solver("copy-paste")
def _(observation):
    [empty], text = (
        observation.find_refs('textbox ""$'),
        re.search('value="(.*)"', observation.request.new_text)[1],
    )
    yield [call("type", ref=empty, text=text), observation.submit_call]


@register_solver("use-spinner")
def _(observation):
    expected = int(observation.match_goal(r"Select (-?\d+)")[0])
    [arrow] = observation.find_refs(f'button "spinner {"up" if expected > 0 else "down"}')
    yield [*[call("click", ref=arrow)] * abs(expected), observation.submit_call]


@register_solver("use-slider")
def _(observation):
    def get_slider_value():
        return int(re.findall(r"^-?\d+$", observation.request.text, re.M)[-1])

    yield [call("click", ref=observation.find_refs('clickable "slider handle')[0])]
    if difference := int(observation.match_goal(r"Select (-?\d+)")[0]) - get_slider_value():
        yield [call("press", keys="ArrowRight" if difference > 0 else "ArrowLeft", times=abs(difference))]
    yield [observation.submit_call]


@register_solver("use-autocomplete")
def _(observation):
    start, *end = re.findall(r'"(.+?)"', observation.goal)
    yield [observation.build_type(start)]
    yield [call("click", ref=observation.find_refs(rf'\w+ "{start}.*{"".join(end)}"')[0])]
    yield [observation.submit_call]


@register_solver("choose-date")
def _(observation):
    expected = datetime.strptime(observation.match_goal(r"Select (\S+)")[0], "%m/%d/%Y")
    yield [call("click", ref=observation.find_refs("textbox")[0])]
    while (
        month := re.findall(r"^([A-Z][a-z]+)\s(\d{4})$", observation.request.text, re.M)[-1][0]
    ) != f"{expected:%B}":
        yield [
            observation.build_click(
                "Prev" if datetime.strptime(month, "%B").month > expected.month else "Next"
            )
        ]
    yield [observation.build_click(str(expected.day))]
    yield [observation.submit_call]


@register_solver("drag-box")
def _(observation):
    yield [
        call("drag", ref=observation.request.find_ref("s"), to=observation.request.find_ref("L")),
        observation.submit_call,
    ]


@register_solver("grid-coordinate")
def _(observation):
    x, y = map(int, observation.match_goal(r"\((-?\d),(-?\d)\)"))
    points = {
        (int(a), int(b)): int(ref)
        for ref, a, b in re.findall(r"\[(\d+)\].* centre (\d+),(\d+)", observation.request.new_text)
    }
    across, down = (sorted({point[axis] for point in points}) for axis in (0, 1))
    yield [call("click", ref=points[across[x + 2], down[2 - y]])]


@register_solver("email-inbox-delete", "email-inbox-important")
def _(observation):
    sender, icon = observation.match_goal(r"email by (\w+) and click the (\w+) icon")
    yield [call("read")]
    yield [
        call(
            "click",
            ref=observation.find_refs(
                f'clickable "{icon}', observation.request.new_text.split(f"\n{sender}\n")[1]
            )[0],
        )
    ]


@register_solver("search-engine")
def _(observation):
    word, rank = observation.match_goal(r'"(\w+)".* the (\d+)')
    page, index = divmod(int(rank) - 1, 3)
    yield [observation.build_type(word), observation.build_click("Search")]
    if page:
        yield [observation.build_click(str(page + 1), "link")]
    yield [call("read")]
    yield [call("click", ref=observation.find_refs('link "[A-Z]')[index])]


@register_solver("terminal")
def _(observation):
    [terminal], extension = (
        observation.find_refs("clickable"),
        re.search(r"extension (\.\w+)", observation.goal),
    )
    yield [call("type", ref=terminal, text="ls", enter=True)]
    files = re.search(r"user\$ ls\n(.+)", observation.request.new_text)[1].split()
    file = next(name for name in files if (name.endswith(extension[1]) if extension else "." not in name))
    yield [call("type", ref=terminal, text=f"rm {file}", enter=True)]


@pytest.mark.parametrize("task_type", SOLVERS)
def test_solver_that_reads_only_the_request_gets_the_full_reward(shared_app, enable_start_url, task_type):
    observation = Observation()

    def generate_replies():
        observation.goal = observation.request.messages[-1]["content"].splitlines()[1]
        yield from SOLVERS[task_type](observation)

    def get_next_reply(request):
        observation.request = request
        return next(script, finish())

    script, shared_app.model.step = generate_replies(), get_next_reply
    episode = run_episode(shared_app, task_type, seed=3)
    shared_app.model.reset()
    assert episode.success, f"{episode.task['error']}\n{observation.request.text[-1500:]}"
