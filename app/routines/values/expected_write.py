"""The write requests that a routine's step sent when it was recorded."""

from app.screens.matching.locator import Pattern, StrictModel


class CarriedValue(StrictModel):
    value: Pattern
    fields: tuple[Pattern, ...] = ()  # at least one of them must contain `value`; any field if empty


class ExpectedWrite(StrictModel):
    """A write request that a step is expected to send. Of the recorded values, it holds only digests."""

    method: str = "POST"
    url: Pattern  # without the query
    operation: Pattern = ""  # the GraphQL mutation, RPC method or overriding HTTP method
    carries: tuple[CarriedValue, ...] = ()
    optional: bool = False  # the step does not wait for it, as with a draft that a later write supersedes
    silent: bool = False  # the page showed no new text when the site accepted it
    clears: bool = False  # with `silent`: the page cleared the form
    loaded_ids: tuple[Pattern, ...] = ()  # the fields that must hold the id of a record that this run loaded
    record_digest: str = ""  # of the recorded fields that no step filled in
    id_digests: tuple[str, ...] = ()  # of each recorded id
    value_digests: tuple[str, ...] = ()  # of each of the routine's values when it was recorded
