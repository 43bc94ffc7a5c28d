"""Seeded random objects of the kinds that people pass to `torch.save`."""

import collections
import fractions
import math
import random
from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch import nn

import noise
import zoo
from oracle import Array

MAX_DEPTH = 4
WORDS = ("weight", "bias", "layer", "größe", "重み", "with space", "a/b", "dotted.key", 'quo"te', "new\nline")
NUMPY_CODES = ("b1", "i1", "i2", "i4", "i8", "u1", "u2", "u4", "u8", "f2", "f4", "f8", "c8", "c16", "M8[s]")
SPARSE_DTYPES = (torch.float32, torch.float64, torch.int64, torch.int16, torch.uint8)
CONTAINERS: tuple[Callable[[], Any], ...] = (
    *(dict, dict, collections.OrderedDict, lambda: collections.defaultdict(list), zoo.Settings),
    *(list, list, zoo.History, zoo.Box, zoo.Outer.Inner),
)


class RandomCheckpoint:
    def __init__(self, seed: int) -> None:
        noise.seed(seed % 2**32)
        self.random = random.Random(seed)
        self.legacy = self.chance(0.35)
        self.protocol = self.random.choice((1, 2, 2, 2, 3, 4, 5))
        self.bases: list[torch.Tensor] = []
        """Tensors whose storage later ones may view."""
        self.finished: list[object] = []
        """Values that may be stored a second time."""
        self.open: list[object] = []
        """Containers around the value being made. Storing one closes a cycle."""
        self.root = self.container() if self.chance(0.95) else self.dense()

    def chance(self, probability: float) -> bool:
        return self.random.random() < probability

    def one_of(self, weights: dict[Callable[[], Any], float]) -> Any:
        return self.random.choices(list(weights), list(weights.values()))[0]()

    def can_close_cycle(self) -> bool:
        """Protocol 1 passes a subclass its items as an argument, before the object exists."""
        return self.protocol > 1 or not any(
            isinstance(each, zoo.Settings | zoo.History) for each in self.open
        )

    def value(self) -> object:
        if self.finished and self.chance(0.06):
            return self.random.choice(self.finished)
        if self.can_close_cycle() and self.chance(0.03):
            return self.random.choice(self.open)
        nested = 8 if len(self.open) < MAX_DEPTH else 0
        tensors = {self.dense: 10, self.sparse: 1.5, self.quantized: 1, self.array: 3}
        others = {self.scalar: 4, self.uniform_list: 1.5, self.container: nested, self.module: 0.5}
        value = self.one_of(tensors | others)
        self.finished.append(value)
        return value

    def shape(self, min_rank: int = 0, min_size: int = 0) -> list[int]:
        if self.chance(0.04):
            # Beyond one tile of a transposing copy.
            return [self.random.randint(60, 140) for _ in range(2)]
        sizes, weights = (min_size, 1, 2, 3, 4, 7), (1, 3, 5, 5, 4, 2)
        return self.random.choices(sizes, weights, k=self.random.randint(min_rank, 4))

    def dense(self) -> torch.Tensor:
        if not self.bases or self.chance(0.7):
            dtype = self.random.choice(noise.CLASSIC_DTYPES)
            # `torch.load` cannot read the newer types from a legacy stream.
            if not self.legacy and self.chance(0.25):
                dtype = getattr(torch, self.random.choice(noise.NEWER_DTYPE_NAMES))
            self.bases.append(noise.tensor(*self.shape(), dtype=dtype))
            tensor = self.bases[-1]
        else:
            tensor = self.random.choice(self.bases)
        for _ in range(self.random.randint(0, 3)):
            tensor = self.view(tensor)
        if self.chance(0.02):
            return torch.empty_like(tensor, device="meta")
        if self.chance(0.15):
            return nn.Parameter(tensor, requires_grad=False)
        return tensor.as_subclass(zoo.Tagged) if self.chance(0.05) else tensor

    def view(self, tensor: torch.Tensor) -> torch.Tensor:
        rank, pick = tensor.dim(), self.random.randint
        views = [
            lambda: tensor.permute(self.random.sample(range(rank), rank)),
            lambda: tensor[tuple(slice(pick(0, size // 2), None, pick(1, 3)) for size in tensor.shape)],
            lambda: tensor.unsqueeze(pick(0, rank)),
            lambda: tensor.expand(pick(1, 3), *tensor.shape),
        ]
        if rank and tensor.numel():
            axis = pick(0, rank - 1)
            views.append(lambda: tensor.select(axis, pick(0, tensor.shape[axis] - 1)))
            views.append(lambda: tensor.unfold(axis, pick(1, min(3, tensor.shape[axis])), 1))
        if tensor.dtype in (torch.complex64, torch.complex128):
            views.append(tensor.conj)
        if tensor.dtype in (torch.complex64, torch.float32, torch.bfloat16, torch.int32):
            views.append(lambda: torch._neg_view(tensor))
        return self.random.choice(views)()

    def sparse(self) -> torch.Tensor:
        dtype, pick = self.random.choice(SPARSE_DTYPES), self.random.randint
        if self.chance(0.5):
            shape, count = self.shape(1, 1)[:3], pick(0, 6)
            rank = pick(1, len(shape))
            indices = [[pick(0, size - 1) for _ in range(count)] for size in shape[:rank]]
            # Small whole numbers add up exactly in any order.
            values = torch.randint(1, 30, (count, *shape[rank:])).to(dtype)
            tensor = torch.sparse_coo_tensor(torch.tensor(indices, dtype=torch.int64), values, shape)
            return tensor.coalesce() if self.chance(0.5) else tensor
        block = (pick(1, 3), pick(1, 3))
        dense = noise.with_holes(block[0] * pick(1, 4), block[1] * pick(1, 4), dtype=dtype)
        if self.chance(0.5):
            return self.random.choice((dense.to_sparse_csr, dense.to_sparse_csc))()
        return self.random.choice((dense.to_sparse_bsr, dense.to_sparse_bsc))(block)

    def quantized(self) -> torch.Tensor:
        values = noise.tensor(*self.shape(1, 1))
        if self.chance(0.5):
            dtype = self.random.choice((torch.qint8, torch.quint8, torch.qint32))
            scale, zero = self.random.uniform(0.01, 0.2), self.random.randint(0, 100)
            tensor = torch.quantize_per_tensor(values, scale, zero, dtype)
            return tensor.transpose(0, -1) if self.chance(0.4) else tensor
        axis = self.random.randrange(values.dim())
        scales, zeros = (
            torch.rand(values.shape[axis]) / 8 + 0.01,
            torch.randint(0, 100, (values.shape[axis],)),
        )
        dtype = self.random.choice((torch.qint8, torch.quint8))
        return torch.quantize_per_channel(values, scales, zeros, axis, dtype)

    def array(self) -> Array:
        def code() -> str:
            return self.random.choice("<<>") + self.random.choice(NUMPY_CODES)

        if self.chance(0.1):
            return noise.array([("first", code()), ("second", code(), (2,))], *self.shape()[:2])
        if self.chance(0.1):
            return np.array(self.random.sample(WORDS, 3))
        array = noise.array(code(), *self.shape())
        if array.ndim and self.chance(0.5):
            array = array[:: self.random.choice((1, 2, -1))]
            return array.transpose(self.random.sample(range(array.ndim), array.ndim))
        return array

    def integer(self) -> int:
        return self.random.choice((1, -1)) * self.random.getrandbits(
            self.random.choice((1, 8, 16, 32, 64, 200))
        )

    def real(self) -> float:
        ordinary = self.random.gauss() * 10.0 ** self.random.randint(-30, 30)
        return (
            ordinary
            if self.chance(0.8)
            else self.random.choice((0.0, -0.0, 2.0, math.inf, -math.inf, math.nan))
        )

    def word(self) -> str:
        return self.random.choice(WORDS)

    def scalar(self) -> object:
        return self.one_of(
            {
                self.integer: 4,
                self.real: 4,
                self.word: 3,
                lambda: self.random.choice((None, True, False)): 3,
                lambda: fractions.Fraction(self.integer(), 1001): 1,
                lambda: noise.array(self.random.choice(("b1", "i2", "u8", "f2", "f4", "f8")))[()]: 2,
                lambda: self.random.choice((b"\xff", {1, 2}, 1j, range(2), torch.int8, nn.ReLU)): 1,
            }
        )

    def uniform_list(self) -> object:
        if self.chance(0.2):
            return torch.Size(self.shape())
        item = self.random.choice((self.integer, self.real, self.word, lambda: self.chance(0.5)))
        return self.random.choice((list, tuple))(item() for _ in range(self.random.randint(0, 4)))

    def module(self) -> object:
        model = noise.scramble(zoo.Encoder() if self.chance(0.5) else zoo.Mlp(4, 2, 3))
        model.to(self.random.choice((torch.float32, torch.float16, torch.bfloat16)))
        return model if self.chance(0.5) else model.state_dict()

    def container(self) -> object:
        """Keys are distinct and never spell another path, so names do not collide."""
        count = self.random.randint(0 if self.open else 2, 6)
        container = self.random.choice(CONTAINERS)()
        self.open.append(container)
        for index in range(count):
            key = f"{self.word()}{index}"
            if isinstance(container, list):
                container.append(self.value())
            elif isinstance(container, dict):
                container[index if self.chance(0.15) else key] = self.value()
            else:
                setattr(container, key, self.value())
        self.open.pop()
        if type(container) is list and self.chance(0.5):
            return tuple(container)
        return zoo.Slotted(container, count) if self.chance(0.05) else container
