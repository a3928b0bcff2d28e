"""Parsing TOTP seeds, and choosing the code to type."""

import base64

import pytest

from app.protocol.errors import InvalidInputError
from app.store.totp import parse_seed, select_code

SEED = base64.b32encode(b"12345678901234567890").decode()  # the test vectors of RFC 6238
SHA256_SEED = base64.b32encode(b"12345678901234567890123456789012").decode()


@pytest.mark.parametrize(
    ("text", "expected_code"),
    [
        (SEED, "287082"),
        ("JBSWY3DPEHPK3PXP", "996554"),  # 80 bits
        (" gezd gnbv gy3t qojq\u00a0GEZD-GNBV-GY3T-QOJQ\n", "287082"),
        (f"otpauth://totp/Shop:ada%40example.com?secret={SEED}&issuer=Shop+Ltd", "287082"),
        (f"OTPAUTH://TOTP/Shop #2?issuer=Shop&amp;secret={SEED.lower()}&digits=8", "94287082"),
        (f"otpauth://totp/a?secret={SHA256_SEED}&algorithm=sha256&digits=8", "46119246"),
        (f"otpauth://totp/a?secret={SEED}&period=60", "755224"),
    ],
)
def test_seed_is_parsed_as_people_paste_it(text, expected_code):
    totp = parse_seed(text)
    assert totp.at(59) == parse_seed(totp.provisioning_uri("stored")).at(59) == expected_code


@pytest.mark.parametrize(
    ("text", "expected_message"),
    [
        ("", "not a TOTP seed"),
        ("234567", "not a TOTP seed"),
        (SEED[:-1] + "8", "not a TOTP seed"),
        (SEED[:17], "not a TOTP seed"),
        ("otpauth://totp/a?issuer=Shop", "not a TOTP seed"),
        (f"otpauth://hotp/a?secret={SEED}&counter=1", "counter-based"),
        ("otpauth-migration://offline?data=CjEKCkhlbGxv", "export"),
        (f"otpauth://totp/a?secret={SEED}&algorithm=md5", "algorithm"),
        (f"otpauth://totp/a?secret={SEED}&digits=5", "digits"),
        (f"otpauth://totp/a?secret={SEED}&period=0", "period"),
    ],
)
def test_invalid_seed_is_refused_without_being_quoted(text, expected_message):
    with pytest.raises(InvalidInputError, match=expected_message) as error:
        parse_seed(text)
    assert SEED[:8] not in str(error.value)


@pytest.mark.parametrize(("now", "expected_start"), [(30, 30), (54.9, 30), (55, 60), (59.9, 60)])
def test_code_that_is_about_to_expire_is_skipped(now, expected_start):
    code = select_code(totp := parse_seed(SEED), now, None)
    assert (code.valid_from, code.value) == (expected_start, totp.at(expected_start))


def test_code_is_typed_only_once():
    first_code = select_code(totp := parse_seed(SEED), 31, None)
    assert select_code(totp, 40, first_code).valid_from == 60
    assert select_code(totp, 95, first_code).valid_from == 90
