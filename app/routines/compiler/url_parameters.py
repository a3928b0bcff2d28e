"""Extracts parameters from the path and query of a URL that a task opened."""

import re
from collections.abc import Callable, Container, Iterator
from urllib.parse import unquote, unquote_plus

from app.routines.compiler import calendar_text, derived_parameters
from app.routines.compiler.date_parameters import add_date_parameters
from app.routines.compiler.parameter_names import choose_id_name
from app.routines.compiler.parameters import ParameterExtractor, is_short, slugify
from app.screens.matching import templates
from app.screens.tracing.provenance import find_numbers

_ORIGIN = re.compile(r"(?:\w+://)?[^/?#]*")
_VALUE = re.compile(r"(?<=[/=])[^/?&#=]+(?=[/?&#]|$)")


def list_values(url: str, extractor: ParameterExtractor) -> list[str]:
    return [value for value, _ in _iter_values(url, extractor)]


def find_parameters(url: str, extractor: ParameterExtractor) -> None:
    for value, match in _iter_values(url, extractor):
        key = _get_query_key(url, match)
        if calendar_text.is_date(value):
            add_date_parameters(slugify(key, "day"), value, extractor)
        is_name = extractor.is_mentioned(value, exact_case=True) and not value.islower()
        if (key or find_numbers(value) or is_name) and extractor.is_unused(value):
            hint = slugify(key) if len(key) > 1 else "query"
            is_id = key in ("", "id")
            extractor.add_parameter(choose_id_name(value, extractor, "item") if is_id else hint, value)


def has_derived_value(url: str, extractor: ParameterExtractor) -> bool:
    """Return True for a URL such as /Ada_Lovelace, which would not change with the parameter's value."""
    value_slugs = [
        slugify(value, "")
        for name, value in extractor.values.items()
        if not is_short(value) and name not in extractor.login_names
    ]
    derived_values = (part for part in list_values(url, extractor) if slugify(part, "?") in value_slugs)
    return any(not templates.list_variable_names(extractor.generalize_text(part)) for part in derived_values)


def build_url_pattern(
    url: str,
    extractor: ParameterExtractor,
    generalize: Callable[[str], str],
    typed_names: Container[object],
    constant_segments: Container[str],
) -> str:
    """A short value of a parameter in `typed_names`, such as 2, is not matched to the 2 of page=2.

    Nor is a path segment in `constant_segments`, or the user name of a login, which only equal a parameter.
    """
    if name := extractor.find_name(url):
        return f"{{{name}}}"
    parts, offset = [], 0
    for value, match in _iter_values(url, extractor):
        name = extractor.find_name(value)
        part = (
            f"{{{name}}}" if name and (not is_short(value) or name not in typed_names) else generalize(value)
        )
        if value in constant_segments or extractor.login_names & set(templates.list_variable_names(part)):
            continue
        if not templates.list_variable_names(part) and calendar_text.is_date(value):
            part = derived_parameters.parameterize_text(
                slugify(_get_query_key(url, match), "day"), value, extractor
            )
        if templates.list_variable_names(part):
            encoded = re.sub(r"[ &?/%+#]", lambda character: f"%{ord(character[0]):02X}", part)
            parts += [templates.escape_template(url[offset : match.start()]), encoded]
            offset = match.end()
    return "".join([*parts, templates.escape_template(url[offset:])])


def _get_query_key(url: str, value_match: re.Match[str]) -> str:
    return key[1] if (key := re.search(r"(\w+)=$", url[: value_match.start()])) else ""


def _iter_values(url: str, extractor: ParameterExtractor) -> Iterator[tuple[str, re.Match[str]]]:
    """Yield each decoded path segment and query value, unless the request contains `url` verbatim."""
    if url not in extractor.request_text and (origin := _ORIGIN.match(url)):
        for match in _VALUE.finditer(url, origin.end()):
            yield (unquote_plus if "?" in url[: match.start()] else unquote)(match[0]), match


def has_unexplained_user_name(url: str, extractor: ParameterExtractor) -> bool:
    """Return True if `url` has the login's user name, and the request has that name only for the login."""
    user_names = [extractor.values[name] for name in extractor.login_names]
    request = extractor.request_text
    return any(value in user_names and request.count(value) < 2 for value in list_values(url, extractor))
