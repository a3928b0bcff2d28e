"""The definition of a chore, and of the application that it runs on."""

from collections.abc import Callable
from dataclasses import dataclass, field

SECRET_NAME = "login"
PASSWORD_PLACEHOLDER = "{{secret:login}}"


@dataclass(frozen=True)
class Application:
    """`state_queries` maps a kind of record to its field names and to SQL that returns (name, *fields).

    `read_paths` matches the requests that use a write method but change no record.
    """

    name: str
    state_queries: dict[str, tuple[tuple[str, ...], str]]
    read_paths: str = "(?!)"
    seed_data: Callable = lambda server: None
    sign_in: Callable | None = None  # (driver, url)
    expire_sessions_sql: str | None = None


@dataclass(frozen=True)
class Outcome:
    """What one run must do. `records` maps (kind, name) to the fields that it sets, or to None to delete."""

    records: dict[tuple[str, str], dict | None] = field(default_factory=dict)
    answer: str | None = None  # a value that the result must contain


@dataclass(frozen=True)
class Chore:
    """`get_values(0)` is recorded, and the other indices are replayed.

    `perform(driver, url, **values)` is the scripted model, and may return the answer. `request` is formatted
    with `url` and the values. `get_outcome(**values)` returns the expected Outcome.
    """

    name: str
    request: str
    get_values: Callable[[int], dict[str, str]]
    perform: Callable
    get_outcome: Callable[..., Outcome]
    seed_data: Callable = lambda server: None
    create_secrets: Callable = lambda server: {}  # returns the secrets to save, by name
    is_recorded_signed_out: bool = False
    rejects_duplicates: bool = False  # the application refuses a second run with the same values
    is_held_out: bool = False
