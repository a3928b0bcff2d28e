"""Detects logged-in pages, and asks before text from them can be sent to another site.

A model can send text in two ways: in a URL that it writes, and by typing. Links, frames and redirects that a
page wrote contain nothing that the model read, so they need no approval.
"""

import asyncio
import contextlib
import fnmatch
import re
import tomllib
from collections.abc import Iterable, Iterator
from functools import cache
from urllib.parse import unquote, urlsplit
from weakref import WeakKeyDictionary

from playwright.async_api import Error as PlaywrightError
from playwright.async_api import Frame, Request

import resources
from app.loop.context import TaskContext
from app.loop.tool import ToolError
from app.screens.browser import url_policy
from app.screens.browser.evaluation import evaluate_expression
from app.screens.browser.frames import get_frame_site
from app.screens.keys import Chord
from app.screens.screen import Target
from app.store.secrets import get_url_origin

INSPECTION_TIMEOUT_SECONDS = 5
MIN_TOKEN_LENGTH = 8
_CREDENTIAL_NAME = re.compile(
    r"sess|auth(?!or(?!iz))|token|jwt|log_?(ged)?_?in|sign_?(ed)?_?in|user|account|credential|identity|remember"
    r"|api.?key|sid(?![a-z])",
    re.IGNORECASE,
)
_TOKEN_VALUE = re.compile(r"eyJ[\w-]+\.[\w-]+\.|(access|refresh|auth|id|\")_?token\\?\"\s*:\s*\\?\"\w", re.I)
_EMPTY_VALUES = frozenset({"", "0", "no", "false", "null", "undefined", "deleted", "{}", "[]"})
_EMBEDDED_URL = re.compile(r"(?:https?:)?//[^\s/?#&]+", re.IGNORECASE)
# Returns "1" or "0" for a visible password field, then each storage key and value, separated by NUL.
# It uses no array or JSON method, which a page may have replaced.
_READ_STORAGE = r"""(async () => {
    let text = document.querySelector("input[type=password]")?.checkVisibility() ? "1" : "0";
    try {
        for (let area = 0; area < 2; area++) {
            const storage = area ? sessionStorage : localStorage;
            for (let index = 0; index < storage.length; index++) {
                const key = storage.key(index);
                text += `\0${key}\0${storage.getItem(key).substring(0, 4000)}`;
            }
        }
        const databases = await indexedDB.databases();
        for (let index = 0; index < databases.length; index++) text += `\0${databases[index].name}\0database`;
    } catch {}  // a sandboxed frame has no storage
    return text;
})()"""


@cache
def _load_anonymous_names() -> re.Pattern[str]:
    groups = tomllib.loads(resources.read_text("anonymous_cookies.toml")).values()
    return re.compile("|".join(fnmatch.translate(name) for names in groups for name in names), re.IGNORECASE)


def is_credential(name: str, value: str, *, is_opaque: bool = False) -> bool:
    """Whether a cookie or storage entry may identify a user. With `is_opaque`, an unknown `name` counts."""
    if value.lower() in _EMPTY_VALUES or _load_anonymous_names().match(name):
        return False
    return is_opaque or bool(_CREDENTIAL_NAME.search(name) or _TOKEN_VALUE.search(value))


class LoginGuard:
    """Adds the logged-in sites that a session reads to `TaskInput.login_sites`, and guards other sites."""

    def __init__(self, context: TaskContext) -> None:
        self._context = context
        self._inspected_frames: WeakKeyDictionary[Frame, str] = WeakKeyDictionary()  # the origin at that time
        self._document_requests: WeakKeyDictionary[Frame, Request] = WeakKeyDictionary()
        self._authenticated_origins: set[str] = set()  # a password was typed, or Authorization was sent
        self._login_origins: set[str] = set()
        self._approved_flows: set[tuple[str, str]] = set()  # (login site, destination origin)
        self._is_following_query = False

    def record_request(self, request: Request) -> None:
        """A request can change the credentials, so its frame is inspected again at the next snapshot."""
        if request.resource_type not in ("document", "fetch", "xhr"):
            return
        with contextlib.suppress(PlaywrightError):  # the request has no frame yet
            self._inspected_frames.pop(request.frame, None)
            if request.is_navigation_request():
                self._document_requests[request.frame] = request
            elif "authorization" in request.headers:
                self._authenticated_origins.add(get_frame_site(request.frame))

    async def inspect_frames(self, frames: Iterable[Frame]) -> None:
        """Record the sites of `frames`, which a snapshot has read. Pass the main frame first."""
        for frame in frames:
            origin = get_url_origin(frame.url.removeprefix("blob:"))
            if not origin or self._inspected_frames.get(frame) == origin:
                continue
            self._inspected_frames[frame] = origin
            if not frame.parent_frame:
                self._context.task_input.text_sources.add(origin)
            # The frames of a logged-in page are part of that page.
            if {origin, get_url_origin(frame.page.url)} & self._login_origins:
                continue
            try:
                async with asyncio.timeout(INSPECTION_TIMEOUT_SECONDS):
                    login_site = await self._find_login_site(frame, origin)
            except PlaywrightError, TimeoutError:
                login_site = await self._find_cookie_site(frame, origin)
                if origin in self._authenticated_origins:
                    login_site = login_site or origin
                self._inspected_frames.pop(frame, None)
            if login_site:
                self._login_origins.add(origin)
                self._context.task_input.login_sites.add(login_site)

    async def _find_login_site(self, frame: Frame, origin: str) -> str | None:
        request = self._document_requests.get(frame)
        cookie_site, storage_text, has_http_login = await asyncio.gather(
            self._find_cookie_site(frame, origin),
            evaluate_expression(frame, _READ_STORAGE),
            _uses_http_authentication(request),
        )
        has_password_field, *entries = str(storage_text).split("\0")
        if has_password_field == "1" and request and _is_cross_origin_redirect(request):
            return None  # an identity provider's sign-in form
        has_token = any(map(is_credential, entries[::2], entries[1::2], strict=False))
        is_authenticated = has_token or has_http_login or origin in self._authenticated_origins
        return cookie_site or (origin if is_authenticated else None)

    async def _find_cookie_site(self, frame: Frame, origin: str) -> str | None:
        """Return the widest domain to which the browser sends the credential cookies of `frame`."""
        # Advertisements set opaque identifiers, so in a frame only a credential's name or format counts.
        domains = [
            cookie["domain"]
            for cookie in await frame.page.context.cookies(frame.url.removeprefix("blob:"))
            if is_credential(
                cookie["name"],
                cookie["value"],
                is_opaque=not frame.parent_frame
                and (cookie["httpOnly"] or len(cookie["value"]) >= MIN_TOKEN_LENGTH),
            )
        ]
        shared_domains = [domain for domain in domains if domain.startswith(".")]
        return min(shared_domains, key=len, default=origin) if domains else None

    async def authorize_typing(self, target: Target, text: str) -> None:
        """Raise ToolError if the user denies typing `text` into `target`. Their own words are allowed."""
        origin = target.place
        if target.password:
            self._authenticated_origins.add(origin)
            self._inspected_frames.clear()
        words = re.compile(rf"(?<!\w){re.escape(text)}(?!\w)", re.IGNORECASE)
        if text and not any(map(words.search, self._context.task_input.user_messages)):
            await self._authorize_destination(origin, f"Type on {origin}?")

    async def authorize_keys(self, target: Target, chord: Chord) -> None:
        if len(chord.key) == 1 and set(chord.modifiers) <= {"Shift"}:
            await self._authorize_destination(target.place, f"Type on {target.place}?")

    async def authorize_url(self, url: str) -> None:
        """Raise ToolError if the user denies `url`, or a URL in it, to which its site may redirect."""
        await self._authorize_navigation(url)
        for embedded_url in _EMBEDDED_URL.findall(unquote(unquote(url.partition("//")[2]))):
            await self._authorize_navigation(f"https:{embedded_url}".replace("https:http", "http", 1))

    @contextlib.contextmanager
    def follow_redirects(self, url: str) -> Iterator[None]:
        """Within this context, a redirect needs approval if it can forward the query of `url`."""
        self._is_following_query = bool(urlsplit(url).query)
        try:
            yield
        finally:
            self._is_following_query = False

    async def authorize_redirect(self, url: str) -> None:
        if self._is_following_query:
            await self._authorize_navigation(url)

    async def _authorize_navigation(self, url: str) -> None:
        # The URL policy asks for a private address itself.
        if (origin := get_url_origin(url)) and not url_policy.is_private(urlsplit(origin).hostname or ""):
            await self._authorize_destination(origin, f"Open {origin}?")

    async def _authorize_destination(self, origin: str, question: str) -> None:
        task_input = self._context.task_input
        if task_input.read_local_data:  # the URL policy asks for every site
            return
        login_sites = [site for site in task_input.login_sites if (site, origin) not in self._approved_flows]
        if risk := url_policy.classify_login_flow(origin, login_sites, task_input.user_messages, question):
            if not await self._context.request_approval(risk):
                raise ToolError(f"The user did not allow sending anything to {origin}.")
            self._approved_flows.update((site, origin) for site in login_sites)


async def _uses_http_authentication(request: Request | None) -> bool:
    """After a challenge, the headers are those of the first attempt, which has no Authorization."""
    if not request or not (response := request.existing_response):
        return False
    headers = await asyncio.gather(
        request.header_value("authorization"), response.header_value("www-authenticate")
    )
    return any(headers) or bool(urlsplit(request.url).password)


def _is_cross_origin_redirect(request: Request) -> bool:
    origin = get_url_origin(request.url)
    source = request.redirected_from
    while source and get_url_origin(source.url) == origin:
        source = source.redirected_from
    return source is not None
