"""What a model proposes about a recorded task. The compiler applies only the parts that pass its checks."""

from typing import Annotated, Literal

from pydantic import BaseModel, ConfigDict, StringConstraints

_Text = Annotated[str, StringConstraints(strip_whitespace=True, min_length=1, max_length=2000)]


class _FrozenModel(BaseModel):
    model_config = ConfigDict(frozen=True, coerce_numbers_to_str=True)


class ProposedParameter(_FrozenModel):
    value: _Text  # as the task entered, clicked or read it
    name: _Text
    mention: str = ""  # the words of the request for it, if they differ from `value`
    date: str = ""  # a date expression, if `mention` is a relative date


class ProposedLoop(_FrozenModel):
    first_step: int  # selects the first item
    last_step: int  # the last step for that item
    conditions: tuple[_Text, ...] = ()  # texts that an item's row must have


class Proposal(_FrozenModel):
    """Steps are identified by their number in the task."""

    parameters: tuple[ProposedParameter, ...] = ()
    detours: tuple[int, ...] = ()
    optional: tuple[int, ...] = ()
    judged: tuple[int, ...] = ()  # each picks one item by a rule, such as "the cheapest"
    fixed: tuple[int, ...] = ()  # each acts on the same item in every run
    varying: tuple[_Text, ...] = ()  # screen texts that differ between runs
    loops: tuple[ProposedLoop, ...] = ()
    answer: Literal["", "none", "values", "judgement"] = ""

    def get_parameter(self, value: str) -> ProposedParameter | None:
        return next((entry for entry in self.parameters if entry.value.casefold() == value.casefold()), None)
