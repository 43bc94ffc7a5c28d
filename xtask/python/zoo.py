"""Classes of a user's own, for pickles that name code which the reader does not have."""

import dataclasses
from typing import Any, NamedTuple, Self

import torch
from torch import nn

import noise


class Box:
    def __init__(self, **attributes: object) -> None:
        vars(self).update(attributes)


class Outer:
    class Inner(Box):
        pass


class Slotted:
    __slots__ = ("count", "weight")

    def __init__(self, weight: object, count: object) -> None:
        self.weight, self.count = weight, count

    def __getstate__(self) -> tuple[None, dict[str, object]]:
        """What protocol 2 stores by itself; protocols 0 and 1 insist on the method."""
        return None, {"weight": self.weight, "count": self.count}


class Keyworded:
    """Pickled with `NEWOBJ_EX` from protocol 4 on."""

    def __new__(cls, *, width: object = None) -> Self:
        return super().__new__(cls)

    def __init__(self, *, width: object) -> None:
        self.width = width

    def __getnewargs_ex__(self) -> tuple[tuple[()], dict[str, object]]:
        return (), {"width": self.width}


class Settings(dict[str, Any]):
    pass


class History(list[Any]):
    pass


class Pair(NamedTuple):
    first: object
    second: object


@dataclasses.dataclass
class Statistics:
    mean: object
    count: int


class Call:
    """Pickles as a call of `function`."""

    def __init__(self, function: object, *arguments: object) -> None:
        self.call = function, arguments

    def __reduce__(self) -> tuple[Any, ...]:
        return self.call


class Tagged(torch.Tensor):
    pass


class Wrapper(torch.Tensor):
    """Has no storage; the data is in its attributes, as in quantization libraries."""

    def __new__(cls, codes: torch.Tensor, scale: torch.Tensor) -> Any:
        return torch.Tensor._make_wrapper_subclass(cls, codes.shape, dtype=scale.dtype)

    def __init__(self, codes: torch.Tensor, scale: torch.Tensor) -> None:
        self.codes, self.scale = codes, scale

    @classmethod
    def __torch_dispatch__(cls, function: object, *_: object, **__: object) -> None:
        raise NotImplementedError(function)


class Mlp(nn.Module):
    def __init__(self, vocabulary: int, width: int, hidden: int) -> None:
        super().__init__()
        self.embed = nn.Embedding(vocabulary, width)
        self.mlp = nn.Sequential(nn.Linear(width, hidden), nn.GELU(), nn.Linear(hidden, width))
        self.head = nn.Linear(width, vocabulary, bias=False)
        self.head.weight = self.embed.weight


class Encoder(nn.Module):
    """Holds two tensors that its state dict leaves out: `positions` and `mask`."""

    def __init__(self) -> None:
        super().__init__()
        self.gain = nn.Parameter(torch.ones(3))
        self.layers = nn.ModuleList([nn.Linear(4, 3), nn.BatchNorm1d(3), nn.Linear(3, 3, bias=False)])
        self.register_buffer("shift", torch.ones(3))
        self.register_buffer("positions", torch.ones(3), persistent=False)
        self.mask = noise.tensor(3)
        self.widths = [4, 3]

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        for layer in self.layers:
            x = layer(x)
        return (x * self.gain + self.shift + self.positions) * self.mask
