"""The exceptions that end a routine's step."""


class StepMismatchError(Exception):
    """A step does not match the screen. With `was_performed`, it may have run, but its effect is missing.

    Without `is_repairable`, a model must not take over: it could write to the wrong record, or write twice.
    """

    def __init__(self, reason: str, *, was_performed: bool = False, is_repairable: bool = True) -> None:
        super().__init__(reason)
        self.was_performed = was_performed
        self.is_repairable = is_repairable


class UserDeclinedError(Exception):
    """The user declined a request or did not respond."""


class DryRunStop(Exception):
    """A dry run has reached its first change. `report` describes what it would do."""

    def __init__(self, report: str) -> None:
        super().__init__(report)
        self.report = report
