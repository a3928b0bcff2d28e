"""Answers page/print.js: the print dialog opens only in a tab that the user controls."""

import contextlib
from collections.abc import Collection

from playwright.async_api import Dialog
from playwright.async_api import Error as PlaywrightError

from app.screens.browser.request_interceptor import TabOwner

PRINT_REQUEST = "deskhand:print"


async def answer_print_request(dialog: Dialog, tab_owners: Collection[TabOwner]) -> None:
    with contextlib.suppress(PlaywrightError):  # the tab has closed
        # A pop-up can print before its task has adopted it, and before Playwright has a page for it.
        pages = [dialog.page, await dialog.page.opener()] if dialog.page else None
        blocking_owners = [owner for owner in tab_owners if owner.block_print(pages)]
        await (dialog.dismiss() if blocking_owners else dialog.accept())
