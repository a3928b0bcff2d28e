"""Finds the parameters of a routine whose values are the paths of files to upload."""

from app.routines.schema import Routine


def list_upload_parameters(routine: Routine) -> list[str]:
    """Return each parameter that is the whole `path` of an upload step."""
    patterns = {
        pattern
        for step in routine.all_steps
        if step.do == "upload"
        for pattern in (step.path if isinstance(step.path, tuple) else (step.path,))
    }
    return [name for name in routine.parameters if f"{{{name}}}" in patterns]
