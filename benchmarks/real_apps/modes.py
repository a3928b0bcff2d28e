"""The ways to replay a kept chore. Each yields a RunResult for each run."""

from dataclasses import replace

from benchmarks.real_apps.proxy import Fault


def replay_single_runs(workspace, kept, run_count, _chore_index=0):
    """A chore that was recorded signed out is replayed signed in and signed out alternately."""
    for index in range(1, run_count + 1):
        is_signed_in = not kept.chore.is_recorded_signed_out or index % 2 == 1
        workspace.set_signed_in(is_signed_in)
        for result in workspace.replay_chore(kept, kept.chore.get_values(index)):
            yield replace(result, condition="" if is_signed_in else "signed out")


def replay_rows(workspace, kept, run_count, _chore_index=0):
    yield from workspace.run_batch(kept, [kept.chore.get_values(index) for index in range(1, run_count + 1)])


def list_faults(application, chore, chore_index):
    """Returns the faults that apply to `chore`. The order rotates, so that short runs cover every fault."""
    faults = [Fault.SLOW_READS, Fault.READ_ERROR]
    if chore.get_outcome(**chore.get_values(0)).records:
        faults += [Fault.SLOW_WRITE, Fault.ERROR_BEFORE_COMMIT, Fault.ERROR_AFTER_COMMIT, Fault.DROPPED_REPLY]
        faults += [Fault.EXPIRED_SESSION] * bool(application.sign_in)
    offset = chore_index * 3 % len(faults)
    return [Fault.DUPLICATE] * chore.rejects_duplicates + faults[offset:] + faults[:offset]


def replay_with_faults(workspace, kept, run_count, chore_index):
    for index, fault in enumerate(list_faults(workspace.application, kept.chore, chore_index)[:run_count], 1):
        workspace.set_signed_in(True)
        workspace.proxy.set_fault(fault)
        results = workspace.run_batch(kept, [kept.chore.get_values(0 if fault is Fault.DUPLICATE else index)])
        condition = fault if workspace.proxy.is_injected else "fault not reached"
        workspace.proxy.set_fault(None)
        workspace.is_signed_in = fault is not Fault.EXPIRED_SESSION
        yield from (replace(result, condition=condition) for result in results)
