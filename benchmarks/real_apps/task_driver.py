"""The scripted model of a task on a real application. It finds each element in what its requests show."""

import contextlib
import json
import queue
import re

from tests.support.app import FINAL_STATUSES, ScriptedTaskDriver, wait_until
from tests.support.model import call

LOOKUP_ATTEMPT_COUNT = 3
ANY_ROLE = r"\w+"
FIELD_ROLES = "(?:textbox|searchbox|combobox|spinbutton|date)"


def build_element_pattern(name, role):
    """Trailing punctuation in an element's name, such as a required field's asterisk, is ignored."""
    text = (
        name.pattern
        if isinstance(name, re.Pattern)
        else re.escape(json.dumps(name, ensure_ascii=False)[1:-1])
    )
    return rf'^\[(\d+)\] {role} "(?:{text})\W*?"'


def propose_names(request):
    """Replies to the compiler's request. Each parameter is named after the word before it in the task."""
    task_text, parameters = re.search(r"^Request: (.*)", request.text, re.M)[1], []
    for number, quoted_value in enumerate(re.findall(r'^Parameter \w+ = (".*")$', request.text, re.M), 1):
        value = json.loads(quoted_value)
        if match := re.search(rf"([a-z]+)\W+{re.escape(value)}", task_text):
            parameters.append({"value": value, "name": f"{match[1]}_{number}"})
    answer_kind = "none" if 'Answer: "Done."' in request.text else "values"
    return [call("annotate_routine", parameters=parameters, answer=answer_kind)]


class AnsweringTaskDriver(ScriptedTaskDriver):
    """Answers every question with `is_approved`, and records it in `questions`."""

    def __init__(self, api, model, instruction, is_approved=True):
        self.is_approved, self.questions = is_approved, []
        self._page_text = None
        super().__init__(api, model, instruction)

    def answer_pending_question(self):
        """Returns the task's status before the answer."""
        task = self.api.get_task(self.id)
        if task["status"] == "waiting":
            self.questions.append(self.api.answer_request(self.id, approve=self.is_approved))
            wait_until(lambda: self.api.get_task(self.id)["request"] != task["request"])
        return task["status"]

    def wait_for_output(self):
        """Returns the new text of the next model request, or None once the task has ended."""
        while True:
            with contextlib.suppress(queue.Empty):
                self.request = self._requests.get(timeout=0.2)
                return self.request.new_text
            if self.answer_pending_question() in FINAL_STATUSES:
                return None

    def perform_action(self, tool, /, **arguments):
        self._page_text = None
        output = self.call_tool(tool, **arguments)
        task = self.api.get_task(self.id)
        if output is None or not task["steps"][-1]["ok"]:
            raise LookupError(f"{task['steps'][-1]['summary']} failed: {output or task['error']}")
        return output

    def read_page(self):
        """Returns the whole page's text. It is read again only after an action."""
        if self._page_text is None:
            parts = [self.perform_action("read")]
            part_count = int(re.search(r"Part 1 of (\d+)", parts[0])[1])
            parts += [self.perform_action("read", part=part) for part in range(2, part_count + 1)]
            self._page_text = "\n".join(parts)
        return self._page_text

    def search_page(self, pattern):
        """Returns the first match of `pattern` in the page's text, waiting for the page if there is none."""
        for attempt in range(LOOKUP_ATTEMPT_COUNT):
            if attempt:
                self.perform_action("wait", seconds=2 * attempt)
            if match := re.search(pattern, self.read_page(), re.M):
                return match
        raise LookupError(f"no match for {pattern} in:\n{self.read_page()}")

    def resolve_ref(self, name, role=ANY_ROLE, after=None):
        """Returns the ref of the first such element, or of the first one that follows the text `after`."""
        prefix = rf'(?:^|"|\| ){re.escape(after)}(?:$|"| \|)(?s:.*?)' if after else ""
        return int(self.search_page(prefix + build_element_pattern(name, role))[1])

    def open_url(self, url):
        self.perform_action("navigate", url=url)

    def click_element(self, name, role=ANY_ROLE, after=None):
        self.perform_action("click", ref=self.resolve_ref(name, role, after))

    def type_text(self, name, text, *, enter=False, after=None):
        ref = self.resolve_ref(name, FIELD_ROLES, after)
        self.perform_action("type", ref=ref, text=text, **{"enter": True} if enter else {})

    def select_option(self, name, option):
        self.perform_action("select", ref=self.resolve_ref(name, "combobox"), option=option)

    def complete_task(self, answer):
        """Returns the completed task. A claim of success that is sent back is made once more."""
        if self.call_tool("finish", success=True, answer=answer) is not None:
            self.call_tool("finish", success=True, answer=answer)
        if (task := self.api.get_task(self.id))["status"] != "completed":
            raise LookupError(
                f"the recorded task is {task['status']}: {task['error'] or self.request.new_text}"
            )
        return task
