"""The parts that a model file lists."""

from collections.abc import Iterator
from typing import Any, ClassVar, Self

from torch import Tensor, nn

from lmk.registry import name_of

Entry = tuple[dict[str, Any], dict[str, Tensor]]  # a part's description, which has its type, and its tensors
REGISTERED = {"method": "model", "locator": "locator"}  # the types of users' own parts, and their kinds in the registry


class Part(nn.Module):
    part_type: ClassVar[str]  # in a model file, where the names of its tensors begin with it
    colour: ClassVar[bool] = False  # whether it reads more than grey

    def describe(self) -> dict[str, Any]:
        """What a model file must hold beside the ``state_dict``, as values that JSON can express."""
        return {}

    @classmethod
    def build(cls, description: dict[str, Any], tensors: dict[str, Tensor]) -> Self:
        """The part again, from a file's ``describe()`` and ``state_dict``."""
        return cls(**description, **tensors)

    def entries(self) -> Iterator[Entry]:
        """Itself as a file lists it. A chain of parts has an entry for each."""
        description = self.describe()
        if kind := REGISTERED.get(self.part_type):
            description = {"name": name_of(kind, type(self)), "description": description}
        yield {"type": self.part_type, **description}, self.state_dict()
