"""Validates a standing approval that the user grants in advance."""

from app.loop.tool import Risk
from app.protocol.errors import InvalidInputError
from app.protocol.limits import truncate_text
from app.protocol.task import RiskKind
from app.screens.browser.site_parser import parse_site

# The kinds whose grant target is a site's origin. The others name a tool, a path or an exact call.
SITE_RISK_KINDS: tuple[RiskKind, ...] = (
    "change",
    "send",
    "delete",
    "access",
    "upload",
    "confirm",
    "address",
    "site",
    "flagged",
)


def validate_grant(kind: RiskKind, site: str) -> str:
    """Return the origin of `site`. Raise InvalidInputError if `kind` cannot be granted there in advance."""
    if "always" not in Risk(kind, site, "").scopes:
        raise InvalidInputError(f'The kind "{kind}" has no standing approval: every task asks for it.')
    if kind not in SITE_RISK_KINDS:
        raise InvalidInputError(
            f'The kind "{kind}" cannot be granted for a site. Use one of {", ".join(SITE_RISK_KINDS)}.'
        )
    if not (origin := parse_site(site)):
        raise InvalidInputError(
            f'"{truncate_text(site, 200)}" is not a site. Give a host or URL, such as crm.example.com.'
        )
    return origin
