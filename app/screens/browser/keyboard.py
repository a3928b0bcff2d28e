"""Text entry as key events."""

import unicodedata

from app.screens.browser.tab import Tab

MAX_KEYED_LENGTH = 100
# Pages filter on `keyCode`. Non-Latin layouts report the code of a Latin letter key for their letters.
LETTER_KEY_CODE = 65
VK_PACKET = 231  # the key code of a Unicode character that has no key


def split_keyed_suffix(text: str) -> tuple[str, str]:
    """Splits `text` into a prefix to insert at once, as an input method does, and a suffix to send as keys.

    A control character is never sent as a key: a line break could submit the form, and a tab leave the field.
    """
    is_control = [unicodedata.category(character) == "Cc" for character in text]
    if len(text) <= MAX_KEYED_LENGTH and not any(is_control):
        return "", text
    return (text, "") if is_control[-1] else (text[:-1], text[-1])


async def type_character(tab: Tab, character: str) -> None:
    """Causes keydown, keypress, input and keyup. Playwright does so only for the keys of a US keyboard."""
    if character.isascii():
        await tab.page.keyboard.type(character)
        return
    key = {"key": character, "windowsVirtualKeyCode": LETTER_KEY_CODE if character.isalpha() else VK_PACKET}
    await tab.cdp.send("Input.dispatchKeyEvent", {"type": "keyDown", "text": character, **key})
    await tab.cdp.send("Input.dispatchKeyEvent", {"type": "keyUp", **key})
