"""Answers HTTP authentication challenges and certificate warnings, which come before a site's pages."""

import contextlib
import hashlib
import ssl
from collections.abc import Callable
from typing import Any

from playwright.async_api import Error as PlaywrightError
from playwright.async_api import Frame, Request

from app.loop.context import TaskContext
from app.loop.tool import Risk
from app.protocol.errors import DeskhandError
from app.screens.browser.evaluation import evaluate_expression
from app.screens.browser.pending_requests import PendingRequests
from app.screens.browser.tab import Tab
from app.screens.snapshot import PageEvent, PageEventKind
from app.store.secrets import SecretKind, SecretStore, get_url_origin
from app.system.background_tasks import BackgroundTasks

WARNING_TIMEOUT_SECONDS = 30
ERROR_PAGE_PREFIX = "chrome-error:"
_CERTIFICATE_ERROR = "net::ERR_CERT_"
_AUTHENTICATION_ERROR = "net::ERR_INVALID_AUTH_CREDENTIALS"
# These objects belong to Chromium's warning page. It is not overridable if the site uses HSTS, for example.
_READ_WARNING = "window.loadTimeDataRaw?.pem ? loadTimeDataRaw.errorCode : ''"
_READ_CERTIFICATE = "loadTimeDataRaw.overridable ? loadTimeDataRaw.pem : ''"
_ACCEPT_CERTIFICATE = "certificateErrorPageController.proceed()"


def is_access_error(message: str) -> bool:
    """Whether a navigation that failed with `message` is reported by SiteAccess instead."""
    return _CERTIFICATE_ERROR in message or _AUTHENTICATION_ERROR in message


def build_certificate_risk(origin: str, error_code: str, pem_chain: str) -> Risk:
    """A grant covers one certificate on one origin, so a replaced certificate asks again."""
    leaf = pem_chain.partition(ssl.PEM_FOOTER)[0] + ssl.PEM_FOOTER
    fingerprint = hashlib.sha256(ssl.PEM_cert_to_DER_cert(leaf)).hexdigest()
    return Risk(
        "certificate",
        f"{origin} sha256:{fingerprint}",
        f"Open {origin} although its certificate is not trusted ({error_code})? Someone else could be "
        f"answering for this site. Approve only if you expect this certificate. SHA-256: {fingerprint}",
    )


class SiteAccess:
    def __init__(
        self,
        context: TaskContext,
        secrets: SecretStore,
        pending_requests: PendingRequests,
        background: BackgroundTasks,
        report_event: Callable[[PageEvent], None],
    ) -> None:
        self._context, self._secrets = context, secrets
        self._pending_requests, self._background = pending_requests, background
        self._report_event = report_event
        self._answered_request_ids: set[str] = set()
        self._rejected_names: set[str] = set()  # not sent again, so that the account is not locked
        self._tabs: list[Tab] = []
        self._is_suspended = False

    @property
    def is_suspended(self) -> bool:
        """True while the user has the tabs, and decides on a warning there."""
        return self._is_suspended

    @is_suspended.setter
    def is_suspended(self, is_suspended: bool) -> None:
        self._is_suspended = is_suspended
        for tab in self._tabs:
            self._check_error_page(tab)

    async def watch_tab(self, tab: Tab) -> None:
        def on_request_failed(request: Request) -> None:
            is_page = is_access_error(request.failure or "") and request.is_navigation_request()
            if not is_page or request.frame.parent_frame or self._is_suspended:
                return
            self._pending_requests.add_request(tab, WARNING_TIMEOUT_SECONDS)  # until its error page commits
            if request.failure == _AUTHENTICATION_ERROR:
                origin = get_url_origin(request.url)
                text = f"{origin} asks for a user name and password (HTTP authentication). Use hand_over."
                self._report_event(PageEvent(text))

        def on_frame_navigated(frame: Frame) -> None:
            if not frame.parent_frame:
                self._check_error_page(tab)
                self._pending_requests.finish_request(tab)

        self._tabs.append(tab)
        tab.add_listener("requestfailed", on_request_failed)
        tab.add_listener("framenavigated", on_frame_navigated)
        self._check_error_page(tab)  # a pop-up has loaded before it is watched
        if names := await self._list_login_names():
            tab.cdp.on("Fetch.requestPaused", lambda event: self._send_reply(tab, "continueRequest", event))
            tab.cdp.on(
                "Fetch.authRequired",
                lambda event: self._background.start_task(self._answer_challenge(tab, event)),
            )
            patterns = [{"urlPattern": f"{origin}/*"} for origin in names]
            await tab.cdp.send("Fetch.enable", {"patterns": patterns, "handleAuthRequests": True})

    async def _list_login_names(self) -> dict[str, str]:
        secrets = await self._secrets.list_site_secrets()
        return {secret.site: name for name, secret in secrets.items() if secret.kind is SecretKind.HTTP}

    def _send_reply(self, tab: Tab, method: str, event: dict[str, Any], **arguments: Any) -> None:
        async def send_command() -> None:
            with contextlib.suppress(PlaywrightError):  # the page has cancelled the request
                await tab.cdp.send(f"Fetch.{method}", {"requestId": event["requestId"], **arguments})

        self._background.start_task(send_command())

    async def _answer_challenge(self, tab: Tab, event: dict[str, Any]) -> None:
        challenge, response = event["authChallenge"], {"response": "Default"}
        origin = get_url_origin(challenge["origin"])
        name = (await self._list_login_names()).get(origin) if challenge.get("source") == "Server" else None
        if name and event["requestId"] in self._answered_request_ids:
            self._rejected_names.add(name)
        self._answered_request_ids.add(event["requestId"])
        try:
            if name in self._rejected_names:
                raise DeskhandError(f'{origin} rejected the user name and password in the secret "{name}".')
            if name:
                username, password = await self._secrets.get_http_login(name)
                response = {"response": "ProvideCredentials", "username": username, "password": password}
        except DeskhandError as error:
            self._report_event(PageEvent(str(error), PageEventKind.ERROR))
        self._send_reply(tab, "continueWithAuth", event, authChallengeResponse=response)

    def _check_error_page(self, tab: Tab) -> None:
        async def handle_warning() -> None:
            try:
                with contextlib.suppress(PlaywrightError):  # the tab has navigated or closed
                    await tab.page.wait_for_load_state()
                    if error_code := await evaluate_expression(tab.page.main_frame, _READ_WARNING):
                        await self._decide_on_certificate(tab, error_code.removeprefix("net::"))
            finally:
                self._pending_requests.finish_request(key)

        if tab.page.url.startswith(ERROR_PAGE_PREFIX) and not self._is_suspended:
            self._pending_requests.add_request(key := object(), WARNING_TIMEOUT_SECONDS)
            self._background.start_task(handle_warning())

    async def _decide_on_certificate(self, tab: Tab, error_code: str) -> None:
        frame_tree = (await tab.cdp.send("Page.getFrameTree"))["frameTree"]
        frame, origin = tab.page.main_frame, get_url_origin(frame_tree["frame"].get("unreachableUrl", ""))
        if not (pem_chain := await evaluate_expression(frame, _READ_CERTIFICATE)):
            message = f"Could not open {origin}: {error_code}"
        elif not await self._context.request_approval(build_certificate_risk(origin, error_code, pem_chain)):
            message = f"The user did not accept the certificate of {origin}."
        else:
            async with tab.page.expect_request(lambda request: request.is_navigation_request()):
                await evaluate_expression(frame, _ACCEPT_CERTIFICATE)
            return
        self._report_event(PageEvent(message, PageEventKind.ERROR))
        await tab.page.goto("about:blank")  # a model could otherwise click through the warning
