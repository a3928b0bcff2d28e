"""The [knowledge] section."""

from pydantic import Field

from app.config.sections.base import DirectoryPath, Section, Url


class KnowledgeSettings(Section):
    folders: list[DirectoryPath] = Field(default_factory=list)
    exclude: list[str] = Field(default_factory=list)  # patterns, as in .gitignore
    embedding_model: str | None = None
    embedding_url: Url | None = None  # None: the local tier's Ollama URL
