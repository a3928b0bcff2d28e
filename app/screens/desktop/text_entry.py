"""Types text and presses keys in the front window. Every method is blocking."""

import contextlib
import re
import unicodedata

from app.loop.tool import ToolError
from app.screens.desktop import accessibility
from app.screens.desktop.controller import FOCUS_TIMEOUT_SECONDS, WindowController
from app.screens.desktop.system import Window
from app.screens.desktop.tree import AccessibilityNode
from app.screens.keys import Chord
from app.screens.screen import Target

ENABLE_TIMEOUT_SECONDS = 0.6
_SEPARATOR_CHORDS = {"\n": Chord((), "Enter"), "\t": Chord((), "Tab")}
_DELETE_CHORD = Chord((), "Delete")


class TextEntry:
    def __init__(self, controller: WindowController) -> None:
        self.cell_texts: list[str] = []  # typed into cells since the driver last cleared this list
        self._controller = controller

    def replace_text(self, target: Target, text: str) -> None:
        text, node = self.validate_text(text), self._controller.revalidate_target(target)
        is_cell = node.role == "cell"
        if node.is_terminal or node.role == "paragraph" or not (node.editable or is_cell):
            raise ToolError(
                "That is not a field whose content can be replaced. To type at the cursor, use write."
            )
        if not (node.multiline or is_cell) and _SEPARATOR_CHORDS.keys() & set(text):
            raise ToolError("This field holds one line: leave out tabs and line breaks.")
        window = self._controller.begin_action()
        if not self._controller.optional_input_sender:
            return accessibility.set_text(node, text)
        if is_cell or "focused" not in self._controller.revalidate_target(target).states:
            self._controller.close_completion_popup(window)
            self._controller.input_sender.click_and_wait(window, self._controller.get_target_point(target))
            self._controller.wait_until(
                lambda: self._controller.has_focus(node),
                FOCUS_TIMEOUT_SECONDS,
                "It did not take the focus, so nothing was typed.",
            )
        with self._controller.input_sender.prepare_keyboard(window):
            if not is_cell:
                self._controller.input_sender.press_chord(
                    window, Chord((self._controller.input_sender.command_modifier,), "a")
                )
            self._send_text(
                window, text + "\n" * (is_cell and not text.endswith("\n")), node, into_cells=is_cell
            )
            if not is_cell and not text:
                self._controller.input_sender.press_chord(window, _DELETE_CHORD)
        return None if is_cell or node.is_password else self._correct_typed_text(window, node, text)

    def write_text(self, text: str) -> None:
        text, window = self.validate_text(text), self._controller.begin_action()
        focus = self._controller.require_focus()
        with self._controller.input_sender.prepare_keyboard(window):
            self._send_text(window, text, focus, into_cells=bool(focus and focus.role == "table"))

    def press_chord(self, target: Target, chord: Chord) -> None:
        # After an earlier key press or typing in this action, the focus may have moved legitimately.
        is_first_action, window = not self._controller.has_acted, self._controller.begin_action()
        if is_first_action:
            self._controller.require_focus()
        elif chord.key == "Enter":
            self._wait_for_enabled_button()
        with self._controller.input_sender.prepare_keyboard(window):
            self._controller.input_sender.press_chord(window, chord)

    def _wait_for_enabled_button(self) -> None:
        """A dialog enables its button shortly after text is typed, and ignores Enter until then."""
        tree = self._controller.window_reader.state.tree
        disabled_buttons = [
            node for node in tree.nodes if node.role == "button" and "disabled" in node.states
        ]

        def is_any_enabled() -> bool:
            return any(
                current_node and "disabled" not in current_node.states
                for current_node in map(self._controller.window_reader.refresh_node, disabled_buttons)
            )

        if tree.is_dialog and disabled_buttons:
            with contextlib.suppress(ToolError):  # a stop is detected again before the key is sent
                self._controller.wait_until(is_any_enabled, ENABLE_TIMEOUT_SECONDS, "")

    def validate_text(self, text: str) -> str:
        text = text.replace("\r\n", "\n")
        if control_character := next(
            (
                character
                for character in text
                if unicodedata.category(character) in ("Cc", "Cs") and character not in _SEPARATOR_CHORDS
            ),
            None,
        ):
            raise ToolError(
                f"The text holds U+{ord(control_character):04X}, which cannot be typed. Use press for keys."
            )
        if self._controller.window_reader.guard.contains_path(text):
            raise ToolError("Deskhand's own folder cannot be used.")
        return text

    def _send_text(
        self, window: Window, text: str, node: AccessibilityNode | None, *, into_cells: bool
    ) -> None:
        segments = re.split(r"([\t\n])", text)
        self.cell_texts += segments if into_cells else []
        for index, segment in enumerate(segments):
            if segment not in _SEPARATOR_CHORDS:
                self._controller.input_sender.write_text(window, segment)
                if node and node.editable and not node.multiline and self._may_complete_path(text):
                    self._controller.expect_completion_popup()
                continue
            if into_cells and segments[index - 1]:
                self._controller.input_sender.press_chord(
                    window, _DELETE_CHORD
                )  # discards the autocomplete suggestion
            self._controller.input_sender.press_chord(window, _SEPARATOR_CHORDS[segment])
            if node and node.role != "paragraph" and not into_cells and any(segments[index + 1 :]):
                self._controller.system.wait_for_response(window, FOCUS_TIMEOUT_SECONDS)
                if not self._controller.has_focus(node):
                    raise ToolError("A tab or line break moved the focus, so the rest was not typed.")

    def _may_complete_path(self, text: str) -> bool:
        tree = self._controller.window_reader.state.tree
        return "/" in text or (tree.is_dialog and any(node.role == "table" for node in tree.nodes))

    def _correct_typed_text(self, window: Window, node: AccessibilityNode, text: str) -> None:
        """Set the value of `node` to `text` if auto-indent, bracket closing or completion changed it."""

        def has_expected_text() -> bool:
            self._controller.window_reader.wait_until_idle(window)
            return self._controller.window_reader.get_node_text(node).splitlines() == text.splitlines()

        # An empty field has already submitted its text, which must not be entered twice.
        if (
            not has_expected_text()
            and self._controller.has_focus(node)
            and self._controller.window_reader.get_node_text(node)
        ):
            self._controller.input_monitor.require_input_allowed()
            accessibility.set_text(node, text)
            if not has_expected_text():
                raise ToolError("The program changed the text as it was typed.")
