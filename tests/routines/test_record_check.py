"""Which ids show that a write is about another record, and what several writes mean for a run."""

import pytest

from app.protocol.task import CarriedText, RunOutcome, RunOutcomeKind, Step, WriteRecord
from app.protocol.trace import Trace
from app.routines.replay.endpoints import matches_endpoint
from app.routines.replay.record_check import RecordCheck, Selector
from app.routines.replay.write_ledger import WriteLedger
from app.routines.values.expected_write import ExpectedWrite
from app.routines.values.recorded_requests import RecordedRequests
from app.screens.browser import write_values
from app.screens.browser.input_log import InputLog
from app.screens.browser.write_request import PausedRequest

SITE = "https://crm.example"


def build_log(*paths):
    """Each of `paths` is loaded by one action. The second action chooses the customer."""
    input_log = InputLog()
    for path in paths:
        input_log.begin_action()
        input_log.add_load(PausedRequest("GET", SITE + path))
    return input_log


def build_request(text):
    path, _, body = text.partition(" ")
    return PausedRequest("POST", SITE + path, body)


def record_write(paths, text):
    request = build_request(text)
    ids = write_values.list_record_ids(request)
    return ExpectedWrite(
        url=SITE,
        loaded_ids=build_log(*paths).list_loaded_fields(ids),
        record_digest=write_values.compute_record_digest(request, ()),
        id_digests=tuple(record_id.digest for record_id in ids),
        value_digests=(write_values.compute_digest("Globex"),),
    )


# Each case is (recorded loads and write, or None; this run's loads and write; whether the write is stale).
CASES = {
    "recorded id in a hidden field": ((["/"], "/save id=17"), (["/"], "/save id=17"), True),
    "new id": ((["/"], "/save id=17"), (["/"], "/save id=23"), False),
    "constant beside a new id": ((["/"], "/teams/17/save id=17"), (["/"], "/teams/17/save id=23"), False),
    "another name of the recorded record": (
        (["/", "/record/17"], "/save id=17"),
        (["/", "/record/17"], "/save id=17"),
        False,
    ),
    "record that the page opened with": (
        (["/record/5", "/record/17"], "/save id=17"),
        (["/record/5", "/record/23"], "/save id=5"),
        True,
    ),
    "whole record with a stale id": (
        (["/", "/record?name=Globex"], "/customers/17 name=Globex"),
        (["/", "/record?name=Initech"], "/customers/17 name=Initech"),
        True,
    ),
    "value for a fixed record": (
        (["/orders/17", "/search?q=Globex"], "/orders/17 name=Globex"),
        (["/orders/17", "/search?q=Initech"], "/orders/17 name=Initech"),
        False,
    ),
    "constant equal to the recorded id": (
        (["/", "/issues/2"], "/issues/2 status_id=2"),
        (["/", "/issues/7"], "/issues/7 status_id=2"),
        False,
    ),
    "database id that equalled the number": (
        (["/", "/issues/12"], "/assign issue_ids=12"),
        (["/", "/issues/32"], "/assign issue_ids=84"),
        False,
    ),
    "no recording, other id": (None, (["/", "/customers/23"], "/customers/17 limit=1"), True),
    "no recording, related record": (None, (["/", "/issues/23"], "/issues/17 parent_id=23"), False),
    "no recording, database id": (None, (["/", "/issues/32"], "/assign issue_ids=84"), False),
}


@pytest.mark.parametrize(("recording", "replay", "is_stale"), CASES.values(), ids=CASES)
def test_stale_id_is_detected(recording, replay, is_stale):
    check = RecordCheck(build_request(replay[1]), {"customer": "Initech"}, build_log(*replay[0]))
    expected = recording and record_write(*recording)
    assert bool(check.describe_stale_id([Selector("customer", 2)], expected, None)) is is_stale


@pytest.mark.parametrize(
    ("body", "is_stale"),
    [
        ("Globex=900", True),
        ("name=Globex", True),
        ("name=Initech&parent=Globex", False),
        ("id=3", False),
        ("kept=Globex&kept=Hooli", False),
        ("Globex,Hooli", False),
    ],
)
def test_old_value_counts_only_without_the_new_one(body, is_stale):
    check = RecordCheck(build_request(f"/save {body}"), {"customer": "Initech"}, InputLog())
    assert bool(check.describe_old_value("customer", ["Globex"])) is is_stale


@pytest.mark.parametrize(
    ("path", "matches"),
    [
        ("/acme/issues/7/close", True),
        ("/initech/issues/7/close", True),
        ("/hooli/issues/7/close", False),
        ("/acme/issues/7/delete", False),
        ("/acme/issues/all/close", False),
        ("/acme/issues/7/close _method=delete", False),
    ],
)
def test_endpoint_may_differ_in_ids_and_in_slugs_that_were_loaded(path, matches):
    expected = ExpectedWrite(url=SITE + "/acme/issues/{#}/close")
    assert matches_endpoint(expected, build_request(path), {}, build_log("/initech/issues/7")) is matches


def test_run_has_the_outcome_that_is_least_safe_to_repeat():
    published = []
    ledger = WriteLedger(published.append)
    ledger.set_outcome("first", RunOutcome(kind=RunOutcomeKind.NO_REPLY))
    ledger.set_outcome("first", RunOutcome(kind=RunOutcomeKind.ACCEPTED))
    mark = ledger.begin_item()
    assert ledger.get_outcome(mark) == RunOutcome()
    ledger.set_outcome(
        "second", rejection := RunOutcome(kind=RunOutcomeKind.REJECTED, message="Name is taken")
    )
    assert ledger.get_outcome(mark) == rejection
    assert [outcome.kind for outcome in published] == ["no_reply", "accepted", "accepted"]
    assert published[-1].message == "Name is taken"


def build_step(moment, tool, text="", *writes, unfinished_reads=()):
    trace = Trace(moment=moment, unfinished_reads=unfinished_reads)
    return Step(
        tool=tool, arguments={"text": text}, summary="", ok=True, output="", trace=trace, writes=writes
    )


def build_write(path, *texts, **fields):
    carried = [CarriedText(text=text, fields=("note",)) for text in texts]
    return WriteRecord(
        method="POST", url=SITE + path, kind="change", outcome="accepted", carried=carried, **fields
    )


def test_only_writes_that_no_later_one_supersedes_are_required():
    late = {"delayed": True, "from_earlier_action": True}
    requests = RecordedRequests(
        [
            build_step(1, "type", "Toner"),
            build_step(
                2, "click", "", build_write("/drafts/7", "Toner", **late), build_write("/tickets", "Toner")
            ),
            build_step(3, "type", "Urgent", build_write("/presence", **late)),
            build_step(3, "finish", "", build_write("/notes/7", "Urgent", delayed=True)),
        ]
    )
    sends = [
        (
            moment,
            expected.url.removeprefix(SITE),
            expected.optional,
            [item.value for item in expected.carries],
        )
        for moment in (1, 2, 3)
        for expected in requests.build_step_fields(moment, {"subject": "Toner", "note": "Urgent"})["sends"]
    ]
    assert sends == [
        (1, "/drafts/{#}", True, ["{subject}"]),
        (2, "/tickets", False, ["{subject}"]),
        (2, "/presence", True, []),
        (3, "/notes/{#}", False, ["{note}"]),
    ]


def test_read_is_ignored_only_if_it_never_succeeded():
    requests = RecordedRequests(
        [
            build_step(1, "click", unfinished_reads=(f"{SITE}/drafts/7", f"{SITE}/slow")),
            build_step(2, "click", unfinished_reads=(f"{SITE}/drafts/7",)),
        ]
    )
    assert requests.build_step_fields(1, {}) == {"ignores": (SITE + "/drafts/{#}",)}
    assert requests.build_step_fields(2, {}) == {"ignores": ()}
