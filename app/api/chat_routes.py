"""/api/chat: conversations."""

import base64
from collections.abc import Mapping

from fastapi import APIRouter

from app.api.agent_routes import Limit
from app.api.sse import EventStreamManager
from app.chat.server import MainServer
from app.protocol.chat import ChatMessage, Conversation, ConversationMode
from app.protocol.commands import RequestBody
from app.protocol.errors import InvalidInputError
from app.protocol.events import ChatDelta, ChatPosted, Event
from app.protocol.task import Record


class SendMessageRequest(RequestBody):
    text: str
    images: list[str] | None = None
    wait: bool = False


class SendMessageResponse(Record):
    reply: str
    task_ids: tuple[str, ...] = ()
    problem: str | None = None


class SetModeRequest(RequestBody):
    mode: ConversationMode


class RenameConversationRequest(RequestBody):
    title: str


def _decode_image(image: str, image_number: int) -> bytes:
    encoded = image.partition(",")[2] if image.startswith("data:") else image
    try:
        return base64.b64decode("".join(encoded.split()), validate=True)
    except ValueError as error:
        raise InvalidInputError(f"Image {image_number} is neither base64 nor a data: URL.") from error


def _is_in_conversation(event: Event, path_params: Mapping[str, str]) -> bool:
    if isinstance(event, ChatPosted):
        return event.message.conversation == path_params["conversation"]
    return isinstance(event, ChatDelta) and event.conversation == path_params["conversation"]


def create_chat_routes(chat: MainServer, stream_manager: EventStreamManager) -> APIRouter:
    router = APIRouter(prefix="/api/chat")

    @router.get("")
    async def list_conversations(limit: Limit = 100) -> dict[str, list[Conversation]]:
        return {"conversations": await chat.list_conversations(limit)}

    @router.post("/{conversation}/messages", response_model_exclude_unset=True)
    async def send_message(conversation: str, body: SendMessageRequest) -> SendMessageResponse:
        images = [
            _decode_image(image, image_number) for image_number, image in enumerate(body.images or (), 1)
        ]
        turn = await chat.send_message(conversation, body.text, images, wait=body.wait)
        if assessment := turn.assessment:
            return SendMessageResponse(
                reply=turn.reply, task_ids=assessment.task_ids, problem=assessment.problem
            )
        return SendMessageResponse(reply=turn.reply)

    @router.get("/{conversation}/messages")
    async def list_messages(
        conversation: str, limit: Limit = 100, before: int | None = None
    ) -> dict[str, list[ChatMessage]]:
        return {"messages": await chat.list_messages(conversation, limit, before)}

    stream_manager.add_route(router, "/{conversation}/events", chat, _is_in_conversation)

    @router.post("/{conversation}/mode")
    async def set_mode(conversation: str, body: SetModeRequest) -> Conversation:
        return await chat.set_mode(conversation, body.mode)

    @router.post("/{conversation}/boundary")
    async def mark_boundary(conversation: str) -> dict[str, list[ChatMessage]]:
        return {"messages": await chat.mark_boundary(conversation)}

    @router.post("/{conversation}/end")
    async def end_conversation(conversation: str) -> Conversation:
        return await chat.end_conversation(conversation)

    @router.post("/{conversation}/rename")
    async def rename_conversation(conversation: str, body: RenameConversationRequest) -> Conversation:
        return await chat.rename_conversation(conversation, body.title)

    @router.delete("/{conversation}")
    async def delete_conversation(conversation: str) -> dict[str, str]:
        await chat.delete_conversation(conversation)
        return {"deleted": conversation}

    return router
