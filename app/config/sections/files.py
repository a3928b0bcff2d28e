"""The [files] section."""

from pydantic import Field

from app.config.sections.base import DirectoryPath, PositiveInt, Section


class FilesSettings(Section):
    folders: list[DirectoryPath] = Field(default_factory=list)
    backup_days: PositiveInt = 30
