"""Decides which URLs the agent's browser may open without approval. Performs no network access."""

import contextlib
import ipaddress
import re
from collections.abc import Collection, Iterable
from urllib.parse import urlsplit

from app.loop.tool import Risk, ToolError
from app.store.secrets import get_url_origin

# A host in prose, with an optional scheme and port. Excludes the domain of an email address.
_HOST_MENTION = re.compile(
    r"(?<![\w.@-])(?:(https?)://)?(\[[0-9a-f:.]+\]|[\w-]+(?:\.[\w-]+)*)(?::(\d{1,5}))?", re.I
)
_CJK_TEXT = re.compile(
    r"[\u3000-\u9fff\uac00-\ud7af\uff00-\uffef]+"
)  # these scripts put no space before a host
_PRIVATE_SUFFIXES = (".localhost", ".local", ".lan", ".internal", ".home.arpa")
_LOOPBACK_HOSTS = ("localhost", "127.0.0.1", "::1")


def normalize_url(text: str) -> str:
    """Return `text` as an http or https URL, adding a missing scheme. Raise ToolError for other schemes."""
    text = text.strip()
    if not re.match(r"[a-z][a-z0-9+.-]*:(?!\d+([/?#]|$))", text, re.I):
        host, _ = _split_host_and_port(f"http://{text}") if get_url_origin(f"http://{text}") else ("", 0)
        text = f"{'http' if is_private(host) else 'https'}://{text}"
    if not get_url_origin(text):
        raise ToolError("The browser opens only http and https addresses.")
    return text


def _parse_ip(host: str) -> ipaddress.IPv4Address | ipaddress.IPv6Address | None:
    try:
        address = ipaddress.ip_address(host)
    except ValueError:
        return None
    return getattr(address, "ipv4_mapped", None) or address


def is_private(host: str) -> bool:
    if address := _parse_ip(host):
        return not address.is_global
    return "." not in host or host.endswith(_PRIVATE_SUFFIXES)


def is_loopback(host: str) -> bool:
    if address := _parse_ip(host):
        return address.is_loopback or address.is_unspecified
    return host == "localhost" or host.endswith(".localhost")


def _split_host_and_port(url: str) -> tuple[str, int]:
    parts = urlsplit(url)
    return (parts.hostname or "").rstrip("."), parts.port or (443 if parts.scheme == "https" else 80)


def _normalize_host(host: str) -> str:
    host = host.lower().strip("[]").removeprefix("www.")
    with contextlib.suppress(UnicodeError):
        host = host.encode("idna").decode()
    return "localhost" if host in _LOOPBACK_HOSTS else host


def is_url_mentioned(url: str, user_messages: Iterable[str]) -> bool:
    """Return True if `user_messages` mention the host and port of `url`. A bare host means 80 and 443."""
    host, port = _split_host_and_port(url)
    for message in user_messages:
        for scheme, mentioned_host, mentioned_port in _HOST_MENTION.findall(_CJK_TEXT.sub(" ", message)):
            is_host = (
                scheme
                or mentioned_port
                or "." in mentioned_host
                or _normalize_host(mentioned_host) == "localhost"
            )
            if (
                is_host
                and _normalize_host(mentioned_host) == _normalize_host(host)
                and port in ([int(mentioned_port)] if mentioned_port else (80, 443))
            ):
                return True
    return False


def classify_url(
    url: str,
    resolved_ips: Collection[str],
    user_messages: Iterable[str],
    *,
    read_local_data: bool,
    own_ports: Collection[int],
) -> Risk | None:
    """`url` must be in the browser's canonical form, and `resolved_ips` are its host's addresses."""
    host, port = _split_host_and_port(url)
    site, hosts = get_url_origin(url), [host, *resolved_ips]
    if port in own_ports and any(map(is_loopback, hosts)):
        raise ToolError(f"{site} is Deskhand itself, which the agent may never open.")
    if is_url_mentioned(url, user_messages):
        return None
    if any(map(is_private, hosts)):
        return Risk("address", site, f"Open {site}? It is on this computer or your private network.")
    if read_local_data:
        return Risk(
            "site", site, f"Open {site}? This task has read your files, and you did not name this site."
        )
    return None


def classify_login_flow(
    origin: str, login_sites: Iterable[str], user_messages: Iterable[str], question: str
) -> Risk | None:
    """Return the risk of sending text to `origin` after reading `login_sites`, as in `TaskInput`."""
    host, _ = _split_host_and_port(origin)

    def covers_origin(login_site: str) -> bool:
        if login_site.startswith("."):
            return f".{host}".endswith(login_site)
        return is_url_mentioned(origin, [login_site])

    other_sites = sorted(site.removeprefix(".") for site in login_sites if not covers_origin(site))
    if not other_sites or is_url_mentioned(origin, user_messages):
        return None
    reason = f"This task has read {', '.join(other_sites)}, where you appear to be logged in"
    return Risk("site", origin, f"{question} {reason}, and you did not name this site.")
