"""Compares a write request's endpoint with a recorded one."""

from collections.abc import Hashable

from app.routines.values.expected_write import ExpectedWrite
from app.screens.browser import write_values
from app.screens.browser.input_log import InputLog
from app.screens.browser.write_policy import get_operation
from app.screens.browser.write_report import mask_secrets
from app.screens.browser.write_request import PausedRequest
from app.screens.matching import templates


def get_endpoint_key(request: PausedRequest) -> Hashable:
    """Return a key that is equal for the same write to different records."""
    shape = tuple("#" if write_values.is_id_value(part) else part for part in request.path_segments)
    return request.method, request.origin, shape, get_operation(request)


def matches_endpoint(
    expected: ExpectedWrite, request: PausedRequest, values: templates.Values, input_log: InputLog
) -> bool:
    scheme, _, rest = expected.url.partition("://")
    host, *patterns = filter(None, rest.split("/")) if rest else [""]
    if (
        expected.method != request.method
        or len(patterns) != len(request.path_segments)
        or not templates.matches_template(expected.operation, mask_secrets(get_operation(request)), values)
        or not templates.matches_template(f"{scheme}://{host}", request.origin, values)
    ):
        return False
    loaded_segments = {segment for load in input_log.list_loads() for segment in load.request.path_segments}
    # One recording cannot tell a slug from a fixed word. A slug is in the URLs that this run has loaded,
    # and the recorded one is not.
    return all(
        templates.matches_template(pattern, segment, values)
        or (segment in loaded_segments and pattern not in loaded_segments)
        for pattern, segment in zip(patterns, request.path_segments, strict=True)
    )
