import asyncio

from app.agent.step_screenshots import StepScreenshotRecorder
from app.protocol.task import Step


def build_step(number, **arguments):
    return Step(number=number, tool="type", arguments=arguments, summary="Type", ok=True, output="")


async def test_screenshots_match_their_step_and_stop_after_secret_input():
    screenshots, frames, capture_started = {}, asyncio.Queue(), asyncio.Event()

    async def take_screenshot():
        capture_started.set()
        return await frames.get()

    recorder = StepScreenshotRecorder(lambda: take_screenshot, screenshots.__setitem__)
    recorder.schedule_capture(build_step(1))
    recorder.schedule_capture(build_step(2))
    await capture_started.wait()
    frames.put_nowait(b"two")
    await recorder.flush_pending_capture()

    capture_started.clear()
    recorder.schedule_capture(build_step(3))
    await capture_started.wait()
    recorder.discard_pending_capture()
    frames.put_nowait(b"the next action, half done")
    recorder.schedule_capture(build_step(4))
    frames.put_nowait(b"four")
    await recorder.flush_pending_capture()

    frames.put_nowait(b"the secret")
    for later_step in (build_step(5, text="{{secret:pin}}"), build_step(6)):
        recorder.schedule_capture(later_step)
        await recorder.flush_pending_capture()
    assert screenshots == {2: b"two", 4: b"four"}
