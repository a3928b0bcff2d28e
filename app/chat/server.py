"""The Main Server. It handles chat turns, requests their assessment and posts task results."""

import asyncio
import contextlib
import re
import time
import weakref
from collections.abc import Awaitable, Sequence
from dataclasses import dataclass

from app.bridge.loop_thread import EventLoopThread
from app.bridge.reliable_sender import ReliableSender
from app.bridge.sockets import Bridge
from app.chat import images, prompt_builder
from app.models.model import ModelError, ReplyCutOffError
from app.models.tiers import ModelRegistry
from app.protocol import events
from app.protocol.chat import ChatMessage, Conversation, ConversationMode
from app.protocol.commands import AgentState
from app.protocol.errors import ChatModelError, DeskhandError, InvalidInputError
from app.protocol.limits import validate_text
from app.protocol.task import Task
from app.store.conversations import ConversationRepository
from app.store.database import StoreError
from app.store.secrets import SecretStore
from app.system.clock import format_current_time

ACK_TIMEOUTS = (0.8, 0.8)
NOT_ACKNOWLEDGED_MESSAGE = (
    "The agent did not acknowledge your message, so a task may not have started. Please ask again."
)
INTERRUPTED_MESSAGE = (
    "Deskhand stopped before it had dealt with your message, so no task was started. Please ask again."
)


@dataclass(frozen=True)
class Turn:
    reply: str
    assessment: events.AnalyzeResult | None = None


class MainServer(EventLoopThread):
    """Subscribers receive chat events, and the events that the Agent Server sends over the bridge."""

    def __init__(
        self,
        bridge: Bridge,
        conversations: ConversationRepository,
        models: ModelRegistry,
        secrets: SecretStore,
    ) -> None:
        super().__init__("main-server")
        self._bridge = bridge
        self._conversations = conversations
        self._models = models
        self._secrets = secrets
        self._request_sender = ReliableSender(bridge.to_agent)
        self._agent_state = AgentState()
        self._active_tasks: dict[str, Task] = {}
        self._schedule_summaries: tuple[str, ...] = ()
        self._open_conversations: set[str] = set()
        self._replying_turns: set[int] = set()
        self._turn_locks: weakref.WeakValueDictionary[str, asyncio.Lock] = weakref.WeakValueDictionary()
        self._assessment_futures: dict[str, asyncio.Future[events.AnalyzeResult]] = {}
        conversations.abandon_open_turns(INTERRUPTED_MESSAGE)
        bridge.to_main.start_receiving(self.loop, self._handle_event)

    async def send_message(
        self, conversation: str, text: str, attachments: Sequence[bytes] = (), *, wait: bool = False
    ) -> Turn:
        """Post `text` and generate the reply. With `wait`, return only after the turn has been assessed."""
        received_at = time.time()
        text = validate_text(text, "message") if text.strip() or not attachments else ""
        normalized_images = (
            await asyncio.to_thread(images.normalize_images, attachments) if attachments else ()
        )
        await self._secrets.load_site_secrets()
        async with self._turn_locks.setdefault(conversation, asyncio.Lock()):
            await self._ensure_open(conversation)
            history = await self._conversations.list_messages(conversation, prompt_builder.MAX_CHAT_MESSAGES)
            user_message = await self._conversations.add_message(
                conversation, "user", self._secrets.redact_text(text), images=normalized_images
            )
            self.emit_event(events.ChatPosted(message=user_message))
            # A value that an earlier task typed is masked in storage, but this turn may need it again.
            user_message = user_message.model_copy(update={"text": self._secrets.redact_saved(text)})
            # Stop all must also cover the time spent waiting for the keyring or for an earlier turn.
            history = [*history, user_message.model_copy(update={"created_at": received_at})]
            self._replying_turns.add(user_message.id)
            try:
                reply_text, assessment = await self._answer_turn(history)
            finally:
                self._replying_turns.remove(user_message.id)
            report = self.background.start_task(self._report_assessment(assessment, user_message.id))
        return Turn(reply_text, await asyncio.shield(report) if wait else None)

    async def list_conversations(self, limit: int, prefix: str = "") -> list[Conversation]:
        return await self._conversations.list_recent_conversations(limit, prefix)

    async def list_messages(
        self, conversation: str, limit: int, before: int | None = None
    ) -> list[ChatMessage]:
        await self._conversations.get_conversation(conversation)
        return await self._conversations.list_messages(conversation, limit, before)

    async def set_mode(self, conversation: str, mode: ConversationMode) -> Conversation:
        await self._ensure_open(conversation)
        await self._conversations.set_mode(conversation, mode)
        if mode == "text":
            await self.mark_boundary(conversation)
        return await self._conversations.get_conversation(conversation)

    async def mark_boundary(self, conversation: str) -> list[ChatMessage]:
        """Post and return the results that voice mode has deferred."""
        await self._conversations.get_conversation(conversation)
        released_messages = await self._conversations.release_held_results(conversation)
        for message in released_messages:
            self.emit_event(events.ChatPosted(message=message))
        return released_messages

    async def end_conversation(self, conversation: str) -> Conversation:
        async with self._turn_locks.setdefault(conversation, asyncio.Lock()):
            await self._conversations.end_conversation(conversation)
            await self.mark_boundary(conversation)
            history = await self._conversations.list_messages(conversation, prompt_builder.MAX_CHAT_MESSAGES)
            dialogue = [message for message in history if message.role in ("user", "assistant")]
            if dialogue and (turn_id := dialogue[-1].turn):  # the newest turn has a reply
                self.background.start_task(
                    self._report_assessment(self._request_assessment(history), turn_id)
                )
            self._open_conversations.discard(conversation)
            self._bridge.lifecycle.send_event(events.ConversationEnded(conversation=conversation))
        return await self._conversations.get_conversation(conversation)

    async def rename_conversation(self, conversation: str, title: str) -> Conversation:
        await self._conversations.rename_conversation(
            conversation, self._secrets.redact_text(validate_text(title, "title"))
        )
        return await self._conversations.get_conversation(conversation)

    async def delete_conversation(self, conversation: str) -> None:
        """The conversation's tasks continue to run, and remain in the task history."""
        async with self._turn_locks.setdefault(conversation, asyncio.Lock()):
            await self._conversations.get_conversation(conversation)
            await self._conversations.delete_conversation(conversation)
            self._open_conversations.discard(conversation)
            self._bridge.lifecycle.send_event(events.ConversationEnded(conversation=conversation))

    async def warm_up(self) -> None:
        """Load the chat model's client now, so that the first message does not wait for it."""
        with contextlib.suppress(ModelError):
            await self._models.get_role_model("chat").get_info()

    async def stop_server(self) -> None:
        await self.background.cancel_all()
        self._conversations.close_all_turns()  # after a clean exit, no turn is reported as interrupted
        await self._models.close_connections()

    async def _ensure_open(self, conversation: str) -> None:
        if not re.fullmatch(r"[^/\x00-\x1f]{1,100}", conversation):
            raise InvalidInputError("A conversation's name has 1 to 100 characters, and no slash.")
        await self._conversations.open_conversation(conversation)
        if conversation not in self._open_conversations:
            self._open_conversations.add(conversation)
            self._bridge.lifecycle.send_event(events.ConversationOpened(conversation=conversation))

    async def _answer_turn(
        self, history: Sequence[ChatMessage]
    ) -> tuple[str, Awaitable[events.AnalyzeResult]]:
        """Post the reply to the last message of `history`, while that turn is being assessed."""
        conversation, turn_id = history[-1].conversation, history[-1].id
        assessment: asyncio.Task[events.AnalyzeResult] | None = None
        try:
            model_info = await self._models.get_role_model("chat").get_info()
            assessment = self.background.start_task(self._request_assessment(history))
            if model_info.is_self_hosted:  # it serves one request at a time, and the task comes first
                await asyncio.wait([assessment])
            text = await self._generate_reply(history)
        except DeskhandError as error:
            await self._post_notice(conversation, str(error), turn_id)
            if assessment and (await asyncio.shield(assessment)).task_ids:
                return "", assessment  # an error would invite the user to ask for the work again
            self._conversations.close_turn(turn_id)
            raise ChatModelError(str(error)) from error
        reply = await self._conversations.add_message(
            conversation, "assistant", self._secrets.redact_text(text), turn=turn_id
        )
        self.emit_event(events.ChatPosted(message=reply))

        async def complete_assessment() -> events.AnalyzeResult:
            result = await assessment
            return await self._request_assessment([*history, reply]) if result.needs_reply else result

        return reply.text, self.background.start_task(complete_assessment())

    async def _generate_reply(self, history: Sequence[ChatMessage]) -> str:
        def emit_delta(text: str) -> None:
            self.emit_event(events.ChatDelta(conversation=history[-1].conversation, text=text))

        model = self._models.get_role_model("chat")
        model_info = await model.get_info()
        current_time = await asyncio.to_thread(format_current_time)
        prompt = prompt_builder.build_chat_prompt(
            history,
            self._agent_state,
            self._active_tasks.values(),
            self._schedule_summaries,
            current_time,
            model_info,
        )
        try:
            return (await model.generate_reply(prompt, on_text=emit_delta)).message.text.strip()
        except ReplyCutOffError as error:
            if not error.text.strip():
                raise
            return f"{error.text.strip()}\n\n({error})"

    async def _request_assessment(self, history: Sequence[ChatMessage]) -> events.AnalyzeResult:
        request = prompt_builder.build_analyze_request(history)
        event_id, conversation = request.event_id, request.turn.conversation
        self._assessment_futures[event_id] = self.loop.create_future()
        result_future = self._assessment_futures[event_id]
        try:
            if (
                await self._request_sender.send_until_acknowledged(event_id, request, ACK_TIMEOUTS)
                or result_future.done()
            ):
                result = await result_future
            else:
                result = events.AnalyzeResult(
                    event_id=event_id, conversation=conversation, problem=NOT_ACKNOWLEDGED_MESSAGE
                )
        finally:
            del self._assessment_futures[event_id]
        return result

    async def _report_assessment(
        self, assessment: Awaitable[events.AnalyzeResult], turn_id: int
    ) -> events.AnalyzeResult:
        if (result := await assessment).problem:
            await self._post_notice(result.conversation, result.problem)
        self._conversations.close_turn(turn_id)
        return result

    async def _post_notice(self, conversation: str, text: str, turn_id: int | None = None) -> None:
        try:
            notice = await self._conversations.add_message(conversation, "notice", text, turn=turn_id)
        except StoreError:  # emit the notice without storing it, since it may report a full disk
            notice = ChatMessage(
                id=0,
                conversation=conversation,
                role="notice",
                text=text,
                created_at=time.time(),
                turn=turn_id,
            )
        self.emit_event(events.ChatPosted(message=notice))

    async def _deliver_result(self, task: Task) -> None:
        if (
            task.conversation
            and (turn_lock := self._turn_locks.get(task.conversation))
            and task.turn in self._replying_turns
        ):
            async with turn_lock:  # a result follows the reply of its own turn
                pass
        # Exactly-once delivery: the database accepts one result per task, and the ack follows the write.
        with contextlib.suppress(StoreError):  # without an ack, it is resent until a write succeeds
            if (
                task.conversation
                and not task.quiet
                and (
                    message := await self._conversations.add_result(
                        task.conversation, task.id, task.outcome, task.turn
                    )
                )
            ):
                self.emit_event(events.ChatPosted(message=message))
            self._bridge.to_agent.send_event(events.ResultAck(task_id=task.id))

    def _handle_event(self, event: events.Event) -> None:
        match event:
            case events.AnalyzeAck():
                self._request_sender.mark_acknowledged(event.event_id)
            case events.AnalyzeResult():
                self._bridge.to_agent.send_event(events.AnalyzeAck(event_id=event.event_id))
                if (
                    result_future := self._assessment_futures.get(event.event_id)
                ) and not result_future.done():
                    result_future.set_result(event)
            case events.AgentStatusUpdate():
                self._agent_state = event.state
                self.emit_event(event)
            case events.ScheduleSummaries():
                self._schedule_summaries = event.summaries
            case events.TaskUpdate(task=task):
                self._active_tasks[task.id] = task
                if task.ended:
                    del self._active_tasks[task.id]
                self.emit_event(event)
            case events.TaskResult(task=task):
                if task.id in self._active_tasks:  # its last update was lost
                    self._handle_event(events.TaskUpdate(task=task))
                self.background.start_task(self._deliver_result(task))
            case _:
                self.emit_event(event)
