"""Loads the recommended models and providers from resources/models.toml."""

import tomllib
from functools import cache

from pydantic import Field
lazy import psutil

import resources
from app.config.sections.base import Section
from app.config.settings import Provider

# Firmware and graphics reserve memory that the system does not count: 16 GB is reported as about 15 GB.
REPORTED_MEMORY_RATIO = 0.85


class RecommendedModel(Section):
    name: str
    download_gb: float
    memory_gb: int

    def fits_in_memory(self, memory_bytes: int) -> bool:
        return memory_bytes >= self.memory_gb * 2**30 * REPORTED_MEMORY_RATIO


class RecommendedProvider(Section):
    provider: Provider
    label: str
    keys: str = ""  # URL of the page where API keys are created
    models: list[str] = Field(default_factory=list)


class Recommendations(Section):
    local: list[RecommendedModel]
    services: list[RecommendedProvider]

    def select_local_model(self, memory_bytes: int) -> RecommendedModel | None:
        return next((model for model in reversed(self.local) if model.fits_in_memory(memory_bytes)), None)


@cache
def load_recommendations() -> Recommendations:
    return Recommendations.model_validate(tomllib.loads(resources.read_text("models.toml")))


def get_total_memory() -> int:
    return psutil.virtual_memory().total
