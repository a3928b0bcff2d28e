"""Lists and downloads the models of an Ollama server."""

import contextlib
from collections.abc import AsyncIterator, Callable
from dataclasses import dataclass

import httpx
import ollama

from app.models.model import ModelError
from app.models.ollama_client import create_client, fetch_model_details
from app.protocol.limits import format_single_line

REQUEST_TIMEOUT_SECONDS = 10


@dataclass(frozen=True)
class InstalledModel:
    name: str
    size: int
    capabilities: frozenset[str]  # Ollama's names: completion, tools, vision, embedding
    is_remote: bool  # Ollama forwards its requests to another host

    @property
    def can_chat(self) -> bool:
        return "completion" in self.capabilities


async def list_installed_models(url: str) -> list[InstalledModel]:
    """Return the models sorted by chat support, then local before remote, tool support and recency."""
    models = []
    async with _open_client(url, REQUEST_TIMEOUT_SECONDS) as client:
        for entry in (await client.list()).models:
            with contextlib.suppress(ollama.ResponseError):  # one damaged model must not hide the others
                name = str(entry.model)
                details = await fetch_model_details(url, name, REQUEST_TIMEOUT_SECONDS)
                models.append(InstalledModel(name, entry.size or 0, details.capabilities, details.is_remote))
    return sorted(
        models, key=lambda model: (not model.can_chat, model.is_remote, "tools" not in model.capabilities)
    )


async def pull_model(url: str, name: str, on_progress: Callable[[int, int], object]) -> None:
    """Download `name`, calling `on_progress(completed_bytes, total_bytes)`.

    Cancellation ends the download, and Ollama retains the partial data.
    """
    layers: dict[str, tuple[int, int]] = {}
    status = None
    async with _open_client(url, None) as client:
        try:
            async for progress in await client.pull(name, stream=True):
                status = progress.status
                if progress.digest and progress.total:
                    layers[progress.digest] = progress.completed or 0, progress.total
                    on_progress(*(sum(column) for column in zip(*layers.values(), strict=True)))
        except ollama.ResponseError as error:
            cause = format_single_line(str(error.error), 300)
            if "file does not exist" in cause:
                cause = "its library has no model of that name"
            raise ModelError(f"Ollama could not download {name}: {cause.rstrip('.')}.") from error
    if status != "success":
        raise ModelError(f"The download of {name} broke off. Start it again to go on where it stopped.")


@contextlib.asynccontextmanager
async def _open_client(url: str, timeout_seconds: float | None) -> AsyncIterator[ollama.AsyncClient]:
    timeout = httpx.Timeout(timeout_seconds, connect=REQUEST_TIMEOUT_SECONDS)
    client = create_client(url, timeout=timeout)
    try:
        yield client
    except (ConnectionError, httpx.ConnectError, httpx.TimeoutException) as error:
        raise ModelError(f"Ollama is not answering at {url}. Install it or start it.") from error
    except httpx.HTTPError as error:
        raise ModelError("Ollama's answer broke off. Check that it still runs, and try again.") from error
    except (ollama.ResponseError, ValueError, TypeError) as error:
        raise ModelError(f"The answer from {url} is not one of Ollama's.") from error
    finally:
        await client.close()  # type: ignore[no-untyped-call]
