"""Seeded random objects of only the kinds that `torch.load(weights_only=True)` takes."""

import collections
from typing import Any

import torch
from torch import nn

import noise
import zoo
from random_checkpoint import RandomCheckpoint


class PlainCheckpoint(RandomCheckpoint):
    def __init__(self, seed: int) -> None:
        super().__init__(seed)
        self.protocol = 2

    def dense(self) -> torch.Tensor:
        tensor = super().dense()
        if isinstance(tensor, zoo.Tagged):
            tensor = tensor.as_subclass(torch.Tensor)
        if tensor.dtype in (torch.float32, torch.bfloat16, torch.complex64) and self.chance(0.2):
            tensor = nn.Parameter(tensor.detach()) if self.chance(0.5) else tensor.detach().requires_grad_()
            if self.chance(0.3):
                vars(tensor)["note"] = self.value()
        return tensor

    def array(self) -> Any:
        """There is none of NumPy, so this is what else holds data."""
        rows = [noise.tensor(self.random.randint(0, 3), 2) for _ in range(self.random.randint(1, 3))]
        # From a legacy stream, `torch.load` would build a nested tensor before it has read its shapes.
        is_nested = not self.legacy and self.chance(0.3)
        return torch.nested.nested_tensor(rows) if is_nested else rows[0]._typed_storage()

    def scalar(self) -> object:
        constants = (None, True, b"\xff\x00", bytearray(b"ab"), {1, "a"}, 1 - 2j, "\udc80", torch.bfloat16)
        others = (torch.device("cuda:1"), torch.device("cpu"), torch.sparse_coo, torch.Tensor, ())
        return self.one_of({self.integer: 1, self.real: 1, lambda: self.random.choice(constants + others): 3})

    def module(self) -> object:
        return noise.scramble(zoo.Encoder()).state_dict(keep_vars=self.chance(0.5))

    def container(self) -> object:
        count = self.random.randint(0 if self.open else 2, 6)
        if self.chance(0.1):
            return collections.Counter(self.word() for _ in range(count))
        container: Any = self.random.choice((dict, collections.OrderedDict, list))()
        self.open.append(container)
        for index in range(count):
            if isinstance(container, list):
                container.append(self.value())
            else:
                keys = (f"{self.word()}{index}", index, (index, self.word()), index + 0.5, None)
                container[self.random.choice(keys)] = self.value()
        self.open.pop()
        return tuple(container) if isinstance(container, list) and self.chance(0.4) else container
