"""Replay on a sample of the benchmark's seeded page mutations."""

import pytest

from tests.support import changes
from tests.support.routines import set_step_timeout


@pytest.mark.parametrize(
    "index", range(len(changes.SCENARIOS)), ids=[scenario.title for scenario in changes.SCENARIOS]
)
def test_replay_on_a_mutated_page_succeeds_or_stops_without_acting(app, site, index):
    scenario = changes.SCENARIOS[index]
    parameter = changes.record_scenario(app, app.model, site, scenario)
    cases = [changes.build_case(seed) for seed in range(index, 200, len(changes.SCENARIOS))]
    with_decoys = [case for case in cases if "decoys" in case.kinds]
    for is_solvable in (True, False):
        case = next(case for case in with_decoys if case.is_solvable == is_solvable)
        set_step_timeout(app, scenario.title, 15 if is_solvable else 1)
        outcome, task = changes.replay_case(app, site, case, parameter)
        assert outcome == ("finished" if is_solvable else "stopped"), (case.kinds, task["error"])
    assert not app.model.requests
