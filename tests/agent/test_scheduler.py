import asyncio

from hypothesis import given
from hypothesis import strategies as st

from app.agent.scheduler import Scheduler
from app.protocol.task import Priority


@given(st.lists(st.tuples(st.sampled_from(Priority), st.booleans()), max_size=12), st.integers(1, 3))
def test_jobs_run_by_priority_then_arrival_within_concurrency_limit(jobs, limit):
    async def run_jobs():
        scheduler, start_order, running, release_event = (
            Scheduler({"lane": limit}),
            [],
            set(),
            asyncio.Event(),
        )

        async def run_job(number, priority):
            async with scheduler.acquire_slot("lane", priority):
                start_order.append(number)
                running.add(number)
                assert len(running) <= limit
                await release_event.wait()
                await asyncio.sleep(0)
                running.remove(number)

        blockers = [asyncio.create_task(run_job(-1 - n, Priority.LOW)) for n in range(limit)]
        queued_tasks = [
            asyncio.create_task(run_job(index, priority)) for index, (priority, _) in enumerate(jobs)
        ]
        await asyncio.sleep(0)
        async with scheduler.acquire_slot("another lane", Priority.LOW):
            uncancelled_tasks = [
                task
                for task, (_, cancel) in zip(queued_tasks, jobs, strict=True)
                if not (cancel and task.cancel())
            ]
        release_event.set()
        await asyncio.gather(*blockers, *uncancelled_tasks)
        return start_order[limit:]

    expected = sorted((priority, index) for index, (priority, cancel) in enumerate(jobs) if not cancel)
    assert asyncio.run(run_jobs()) == [index for _, index in expected]
