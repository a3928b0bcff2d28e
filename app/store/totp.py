"""Time-based one-time passwords (RFC 6238): parsing a seed, and choosing the code to type."""

import hashlib
import math
import re
import time
import warnings
from dataclasses import dataclass
from urllib.parse import parse_qsl

lazy import pyotp.exceptions

from app.protocol.errors import InvalidInputError

MIN_SEED_LENGTH = 16  # base32 characters: 80 bits, the shortest that services issue
MAX_PERIOD_SECONDS = 300
MIN_VALIDITY_SECONDS = 5  # for the steps between typing a code and the server checking it
_ALGORITHMS = ("sha1", "sha256", "sha512")
_SEPARATORS = re.compile(r"[\s\u200b-\u200f\ufeff=-]")


def is_otp_uri(text: str) -> bool:
    return text.strip().lower().startswith(("otpauth://", "otpauth-migration://"))


def parse_seed(text: str) -> pyotp.TOTP:
    """Parse a base32 key, in any case and grouping, or an otpauth:// URI. No error quotes `text`."""
    parameters = _parse_uri_parameters(text.strip()) if is_otp_uri(text) else {"secret": text}
    seed = _SEPARATORS.sub("", parameters.get("secret", "")).upper()
    if not re.fullmatch(r"[A-Z2-7]+", seed) or len(seed) < MIN_SEED_LENGTH or len(seed) % 8 in (1, 3, 6):
        raise InvalidInputError(
            f"That is not a TOTP seed. A seed has at least {MIN_SEED_LENGTH} characters, from A to Z and "
            "2 to 7. Copy the whole setup key that the site shows beside its QR code, not a one-time code."
        )
    algorithm = parameters.get("algorithm", "sha1").lower()
    digits, period = parameters.get("digits", "6"), parameters.get("period", "30")
    if algorithm not in _ALGORITHMS:
        raise InvalidInputError("The URI's algorithm must be SHA1, SHA256 or SHA512.")
    if digits not in ("6", "7", "8") or "encoder" in parameters:
        raise InvalidInputError("The URI's codes must have 6, 7 or 8 digits.")
    if not re.fullmatch(r"[0-9]{1,3}", period) or not 1 <= int(period) <= MAX_PERIOD_SECONDS:
        raise InvalidInputError(f"The URI's period must be from 1 to {MAX_PERIOD_SECONDS} seconds.")
    # The site chooses the seed's length, often 80 bits. The filter is process-wide, as catch_warnings is not
    # thread-safe, and is set here because naming its category imports pyotp.
    warnings.filterwarnings("ignore", category=pyotp.exceptions.InsecureSecretWarning)
    return pyotp.TOTP(seed, digits=int(digits), digest=getattr(hashlib, algorithm), interval=int(period))


def _parse_uri_parameters(uri: str) -> dict[str, str]:
    """`pyotp.parse_uri` refuses URIs that services issue: a lower-case algorithm, or two issuer names."""
    if not uri.lower().startswith("otpauth://totp"):
        raise InvalidInputError(
            "Only an otpauth://totp/ URI can be saved, not a counter-based one or an authenticator's export."
        )
    return {name.lower(): value for name, value in parse_qsl(uri.partition("?")[2].replace("&amp;", "&"))}


@dataclass(frozen=True, repr=False)
class OneTimeCode:
    value: str
    valid_from: int  # Unix time

    @property
    def delay_seconds(self) -> float:
        return max(self.valid_from - time.time(), 0)


def select_code(totp: pyotp.TOTP, now: float, last_code: OneTimeCode | None) -> OneTimeCode:
    """Return the first code that is not about to expire and is not `last_code`, which a server refuses."""
    margin_seconds = min(MIN_VALIDITY_SECONDS, totp.interval / 2)
    counter = math.floor((now + margin_seconds) / totp.interval)
    if last_code == OneTimeCode(totp.generate_otp(counter), counter * totp.interval):
        counter += 1
    return OneTimeCode(totp.generate_otp(counter), counter * totp.interval)
