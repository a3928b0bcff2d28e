"""Chooses one list among those in all the frames of a tab."""

import asyncio
import contextlib
from collections.abc import Sequence
from dataclasses import dataclass

from playwright.async_api import Error as PlaywrightError
from playwright.async_api import Frame

from app.loop.tool import ToolError
from app.screens.browser import script
from app.screens.browser.frames import FRAME_TIMEOUT_SECONDS, DomNode, Json
from app.screens.browser.tab import Tab
from app.screens.lists import ListLocator
from app.screens.matching.resolver import NoMatchError, NotPresentError
from app.screens.snapshot import quote_text
from app.system.text import normalize_text


@dataclass
class FoundList:
    frame: Frame
    identity: Json  # with which the page script finds it again
    columns: tuple[str, ...]
    score: float
    has_twin: bool = False  # another list has the same columns

    @property
    def node(self) -> DomNode:
        return DomNode(self.frame, self.identity["document"], self.identity["id"])

    @property
    def locator(self) -> ListLocator:
        return ListLocator(columns=self.columns, section=self.identity["section"] if self.has_twin else None)


async def find_list(tab: Tab, anchor: DomNode | None, locator: ListLocator | None) -> FoundList:
    """Return the list that `locator` names or, without one, the largest. `anchor` is in or beside it."""
    frame = anchor.frame if anchor else tab.page.main_frame
    locator = locator or ListLocator()
    lists = await _collect_lists(tab, frame, anchor, min_card_count=2)
    if not (matches := _select_matches(lists, locator)) and (locator.columns or anchor):
        lists = await _collect_lists(tab, frame, anchor, min_card_count=1)
        matches = _select_matches(lists, locator)
    if not matches:
        columns = (
            f" with the columns {', '.join(map(quote_text, locator.columns))}" if locator.columns else ""
        )
        section = f" under {quote_text(locator.section)}" if locator.section else ""
        raise NotPresentError(f"The page has no table or list{columns}{section}.")
    best = max(matches, key=lambda found: found.score)
    if locator.columns and len({match.identity["section"] for match in matches}) > 1:
        raise NoMatchError(f"{len(matches)} lists have these columns. Add the table's `section`.")
    if anchor:
        lists = await _collect_lists(tab, best.frame, None, min_card_count=2)
    best.has_twin = any(other.columns == best.columns and other.node != best.node for other in lists)
    return best


def _select_matches(lists: Sequence[FoundList], locator: ListLocator) -> list[FoundList]:
    expected_columns = set(map(normalize_text, locator.columns))
    if locator.section is not None:
        section = normalize_text(locator.section)
        lists = [found for found in lists if normalize_text(found.identity["section"]) == section]
    if not expected_columns:
        return list(lists)

    def rate_columns(found: FoundList) -> tuple[int, int]:
        columns = set(map(normalize_text, found.columns))
        return len(columns & expected_columns), -len(columns - expected_columns)

    best_rating = max(map(rate_columns, lists), default=(0, 0))
    is_close = best_rating[0] > len(expected_columns) / 2
    return [found for found in lists if is_close and rate_columns(found) == best_rating]


async def _collect_lists(
    tab: Tab, frame: Frame, anchor: DomNode | None, min_card_count: int
) -> list[FoundList]:
    if anchor:
        reply = await anchor.run_command("findLists", minCardCount=min_card_count)
    else:
        reply = await script.run_command(frame, "findLists", minCardCount=min_card_count)
    lists = [
        FoundList(frame, item["identity"], tuple(item["columns"]), item["score"]) for item in reply["lists"]
    ]

    async def collect_from_frame(iframe_id: int) -> list[FoundList]:
        with contextlib.suppress(PlaywrightError, ToolError, TimeoutError):  # such as a broken advertisement
            async with asyncio.timeout(FRAME_TIMEOUT_SECONDS):
                child = await tab.frames.resolve_content_frame(DomNode(frame, reply["document"], iframe_id))
                return await _collect_lists(tab, child, None, min_card_count)
        return []

    frame_lists = await asyncio.gather(*map(collect_from_frame, reply["frames"]))
    return [*lists, *(found for child_lists in frame_lists for found in child_lists)]
