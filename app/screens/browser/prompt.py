"""Presents a page's `prompt()` dialog as a screen with a text field and two buttons."""

from collections.abc import Hashable

from app.loop.tool import ToolError
from app.screens.browser.task_session import TaskBrowserSession
from app.screens.keys import Chord
from app.screens.screen import Target
from app.screens.snapshot import Element, Snapshot
from app.store.secrets import get_url_origin


class PromptScreen:
    def __init__(self, session: TaskBrowserSession) -> None:
        self._session = session
        self._typed_text: dict[object, str] = {}

    def take_snapshot(self) -> Snapshot:
        return Snapshot(
            self._session.prompt, "The page asks, and is stopped until you answer:", self._build_elements()
        )

    def inspect_element(self, key: Hashable) -> Target:
        for element in self._build_elements():
            if element.key == key:
                site = get_url_origin(self._session.tab.page.url)
                return Target(
                    element, site, editable=element.role == "textbox", dialog=self._build_elements()[0].name
                )
        raise ToolError(
            "Answer the page's prompt first." if self._session.prompt else "That prompt has closed."
        )

    def inspect_focus(self) -> Target:
        return self.inspect_element(self._build_elements()[1].key)

    def type_text(self, target: Target, text: str, secret: bool) -> None:
        # The browser does not report a prompt's frame, so a secret's site cannot be verified.
        if secret or not target.editable:
            raise ToolError(
                "A secret cannot go into a prompt." if secret else "The element is not a text field."
            )
        self._typed_text = {self._session.prompt: text}

    async def click_element(self, target: Target) -> None:
        if target.element.role == "button":
            await self._answer_prompt(target.element.name == "OK")

    async def press_keys(self, chord: Chord) -> None:
        if chord.key not in ("Enter", "Escape"):
            raise ToolError("Answer the page's prompt first.")
        await self._answer_prompt(chord.key == "Enter")

    async def _answer_prompt(self, accept: bool) -> None:
        await self._session.answer_prompt(self._build_elements()[0].value if accept else None)

    def _build_elements(self) -> tuple[Element, ...]:
        if not (prompt := self._session.prompt):
            return ()
        return (
            Element(
                (prompt, "text"),
                "textbox",
                prompt.message,
                self._typed_text.get(prompt, prompt.default_value),
            ),
            Element((prompt, "ok"), "button", "OK"),
            Element((prompt, "cancel"), "button", "Cancel"),
        )
