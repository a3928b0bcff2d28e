"""Types text that contains the placeholders of saved secrets."""

import asyncio
from collections.abc import Sequence

from app.loop.tool import ToolError
from app.protocol.errors import DeskhandError
from app.screens.screen import Screen, Target
from app.screens.snapshot import Element, Snapshot
from app.store.secrets import SECRET_PLACEHOLDER, SecretKind, SecretStore
from app.store.totp import OneTimeCode

MAX_BOX_WIDTH = 100  # in pixels, of a field that holds one character


class SecretInput:
    """One `type` action. `load_values` runs when the action is planned, and `type_text` after approval."""

    def __init__(self, secrets: SecretStore, text: str, target: Target) -> None:
        self._secrets, self._text, self._target = secrets, text, target
        self._values: dict[str, str] = {}
        self._totp_names: list[str] = []

    async def load_values(self) -> None:
        """Raise ToolError unless each placeholder names a secret that may be typed into the target."""
        for name in dict.fromkeys(SECRET_PLACEHOLDER.findall(self._text)):
            if not (secret := (await self._secrets.list_site_secrets()).get(name)):
                raise ToolError(f'There is no secret "{name}".')
            if secret.site != self._target.place:
                raise ToolError(
                    f'The secret "{name}" is for {secret.site} only; this field is on {self._target.place}.'
                )
            if secret.kind is SecretKind.HTTP:
                raise ToolError(f'The secret "{name}" answers HTTP authentication, and is never typed.')
            try:
                self._values[name] = await self._secrets.get_site_secret(name) or ""
            except DeskhandError as error:
                raise ToolError(str(error)) from error
            if not self._values[name]:
                raise ToolError(f'The keyring no longer has the secret "{name}".')
            if secret.kind is SecretKind.TOTP:
                self._totp_names.append(name)

    async def type_text(self, screen: Screen, snapshot: Snapshot | None) -> Target:
        """Return the field that took the last character. `snapshot` is the last one taken."""
        target = self._target
        if not self._values:
            await screen.type_text(target, self._text, secret=False)
            return target
        codes = {name: await self._wait_for_code(name) for name in self._totp_names}
        values = self._values | {name: code.value for name, code in codes.items()}
        text = SECRET_PLACEHOLDER.sub(lambda match: values[match[1]], self._text)
        if boxes := find_character_boxes(snapshot.elements if snapshot else (), target.element, len(text)):
            for box, character in zip(boxes, text, strict=True):  # typing into each box also masks it
                await screen.type_text(
                    target := await screen.inspect_element(box.key), character, secret=True
                )
        else:
            await screen.type_text(target, text, secret=True)
        self._secrets.last_typed_codes.update(codes)
        return target

    async def _wait_for_code(self, name: str) -> OneTimeCode:
        code = self._secrets.create_code(name, self._values[name], self._target.place)
        await asyncio.sleep(code.delay_seconds)
        return code


def find_character_boxes(elements: Sequence[Element], first: Element, count: int) -> Sequence[Element]:
    """Return `count` narrow fields in one row, beginning with `first`, or nothing if there is no such row."""
    start = next((index for index, element in enumerate(elements) if element.key == first.key), len(elements))
    boxes = elements[start : start + count]
    if len(boxes) < count or not (first_box := boxes[0].box):
        return ()
    is_row = all(
        element.role == first.role
        and element.box
        and element.box[2] - element.box[0] <= MAX_BOX_WIDTH
        and element.box[1] < first_box[3]
        for element in boxes
    )
    return boxes if is_row else ()
