"""Tracks the master switch, the switch of each channel, and each channel's readiness."""

import asyncio
import contextlib
import logging
from collections.abc import Callable, Collection, Mapping

from app.channels.channel import Channel, WarmableChannel
from app.protocol.channels import CHANNEL_LABELS, CHANNEL_PREFERENCE, ChannelName, get_channel_flag
from app.protocol.commands import AgentState, Capability
from app.protocol.errors import ConflictError, DeskhandError, InvalidInputError, format_error
from app.store.permissions import PermissionRepository
from app.system.background_tasks import BackgroundTasks

log = logging.getLogger(__name__)
MASTER_SWITCH = "agent"
PROBE_INTERVAL_SECONDS = 5

READY = Capability(ready=True, reason="Ready")
CHECKING = Capability(ready=False, reason="Checking…", checking=True)


def _format_disabled_message(label: str) -> str:
    return f"{label} is switched off. Switch it on in the tray, or run `deskhand switch {label.lower()} on`."


async def _warm_model(channel: WarmableChannel) -> None:
    with contextlib.suppress(DeskhandError):  # the channel's probe reports the cause
        await channel.warm_model()


class Switches:
    def __init__(
        self,
        channels: Mapping[ChannelName, Channel],
        permissions: PermissionRepository,
        on_change: Callable[[], None],
    ) -> None:
        self._channels = channels
        self._permissions = permissions
        self._on_change = on_change
        self._switch_states = dict.fromkeys([MASTER_SWITCH, *map(get_channel_flag, CHANNEL_LABELS)], False)
        self._capabilities = {name: CHECKING for name in CHANNEL_LABELS if name in channels}
        self._probes: dict[ChannelName, asyncio.Task[None]] = {}
        self._stale_probe_channels: set[ChannelName] = set()  # their running probes predate a change
        self._background = BackgroundTasks()
        self._revision = 0

    @property
    def state(self) -> AgentState:
        flags = {name: is_on for name, is_on in self._switch_states.items() if name != MASTER_SWITCH}
        return AgentState(
            revision=self._revision,
            analyzer_enabled=self._switch_states[MASTER_SWITCH],
            flags=flags,
            capabilities={
                name: capability.model_copy(update={"description": self._channels[name].description})
                for name, capability in self._capabilities.items()
            },
        )

    def is_enabled(self, channel: ChannelName) -> bool:
        return self._switch_states[MASTER_SWITCH] and self._switch_states[get_channel_flag(channel)]

    def require_enabled(self, channel: ChannelName) -> None:
        if not self._switch_states[MASTER_SWITCH]:
            raise ConflictError(_format_disabled_message("Agent"))
        if not self.is_enabled(channel):
            raise ConflictError(_format_disabled_message(CHANNEL_LABELS[channel]))

    async def require_ready(self, channel: ChannelName) -> None:
        self.require_enabled(channel)
        if not self._capabilities[channel].ready:
            await asyncio.shield(self._start_probe(channel))
            self.require_enabled(channel)
        if not (capability := self._capabilities[channel]).ready:
            raise ConflictError(f"{CHANNEL_LABELS[channel]} is not ready. {capability.reason}")

    async def find_ready_channel(self, channels: Collection[ChannelName]) -> ChannelName:
        """Return the most preferred of `channels` that is ready, or raise the reason of each."""
        error_messages = []
        for channel in dict.fromkeys(name for name in (*CHANNEL_PREFERENCE, *channels) if name in channels):
            try:
                await self.require_ready(channel)
            except ConflictError as error:
                error_messages.append(str(error))
            else:
                return channel
        raise ConflictError(" ".join(dict.fromkeys(error_messages)))

    async def restore_switches(self) -> None:
        self._switch_states.update(
            {
                name: is_on
                for name, is_on in (await self._permissions.get_switches()).items()
                if name in self._switch_states
            }
        )
        self._notify_change()
        self._background.start_task(self._run_probe_loop())

    async def set_switch(self, name: str, is_on: bool) -> None:
        if name not in self._switch_states:
            raise InvalidInputError(
                f'There is no switch "{name}". The switches are: {", ".join(self.state.flags)}.'
            )
        self._switch_states[name] = is_on
        self._notify_change()  # before the write: switching off must work even if the disk is full
        for channel in self._channels:
            if is_on and name in (MASTER_SWITCH, get_channel_flag(channel)):
                self._start_probe(channel)
                if self.is_enabled(channel) and isinstance(
                    warmable := self._channels[channel], WarmableChannel
                ):
                    self._background.start_task(_warm_model(warmable))
        await self._permissions.set_switch(name, is_on)

    async def probe_channels(self) -> None:
        """Probe every channel. Cancelling the caller leaves the probes running."""
        await asyncio.wait([self._start_probe(channel) for channel in self._channels])

    def invalidate_channel(self, channel: ChannelName) -> None:
        """Publish the state and probe `channel` again, because its capabilities have changed."""
        self._notify_change()
        if channel in self._probes and not self._probes[channel].done():
            self._stale_probe_channels.add(channel)
        self._start_probe(channel)

    async def stop_probing(self) -> None:
        await self._background.cancel_all()

    async def _run_probe_loop(self) -> None:
        await self.probe_channels()
        while True:
            await asyncio.sleep(PROBE_INTERVAL_SECONDS)
            for channel in self._channels:
                if self.is_enabled(channel) and not self._capabilities[channel].ready:
                    self._start_probe(channel)

    def _start_probe(self, channel: ChannelName) -> asyncio.Task[None]:
        if channel not in self._probes or self._probes[channel].done():
            self._probes[channel] = self._background.start_task(self._update_capability(channel))
        return self._probes[channel]

    async def _update_capability(self, channel: ChannelName) -> None:
        capability = READY
        try:
            await self._channels[channel].check_ready()
        except Exception as error:
            if not isinstance(error, DeskhandError):
                log.exception("The probe of %s failed", channel)
            capability = Capability(ready=False, reason=format_error(error))
        if channel in self._stale_probe_channels:
            self._stale_probe_channels.remove(channel)
            await self._update_capability(channel)
        elif capability != self._capabilities[channel]:
            self._capabilities[channel] = capability
            self._notify_change()

    def _notify_change(self) -> None:
        self._revision += 1
        self._on_change()
