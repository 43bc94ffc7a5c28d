"""Holds `torch_load` to `torch.load`, down to identities, strides and shared storages."""

import collections
import struct
import types
from typing import Any

import numpy as np
import torch

CONTAINERS = (tuple, list, torch.Size, set, frozenset, dict, collections.OrderedDict, collections.Counter)


class Difference(AssertionError):
    pass


def assert_same_object(found: Any, expected: Any, *, allows_records: bool = False) -> None:
    """With `allows_records`, a record may stand for the object that `weights_only=False` has made."""
    Comparison(allows_records).compare(found, expected, "root")


def bytes_of(storage: Any) -> bytes:
    return bytes(torch.empty(0, dtype=torch.uint8).set_(storage).numpy().tobytes())


class Comparison:
    def __init__(self, allows_records: bool) -> None:
        self.allows_records = allows_records
        self.partners: dict[tuple[str, int], int] = {}
        self.alive: list[Any] = []
        """So that no id is used twice."""

    def require(self, found: Any, expected: Any, place: str) -> None:
        if found != expected:
            raise Difference(f"{place}: {found!r:.300} should be {expected!r:.300}")

    def pair(self, found: int, expected: int, place: str) -> bool:
        """Requires that each identity has one partner. Says whether they have met before."""
        has_met = ("found", found) in self.partners
        self.require(self.partners.setdefault(("found", found), expected), expected, f"{place}, shared")
        self.require(self.partners.setdefault(("expected", expected), found), found, f"{place}, not shared")
        return has_met

    def compare(self, found: Any, expected: Any, place: str) -> None:
        import tensor_loader

        self.alive += [found, expected]
        if self.allows_records and isinstance(found, tensor_loader.Name):
            return self.require(found.rsplit(".", 1)[-1], expected.__name__, place)
        is_mutable = isinstance(found, list | set | dict | torch.Tensor | np.ndarray | tensor_loader.Record)
        if is_mutable and self.pair(id(found), id(expected), place):
            return None
        if self.allows_records and isinstance(found, tensor_loader.Record):
            return self.record(found, expected, place)
        self.require(type(found), type(expected), place)
        if isinstance(found, torch.Tensor):
            self.tensor(found, expected, place)
        elif isinstance(found, torch.storage.TypedStorage):
            self.require(found.dtype, expected.dtype, place)
            self.storage(found._untyped_storage, expected._untyped_storage, place)
        elif isinstance(found, np.ndarray | np.generic):
            native = np.asarray(expected).astype(expected.dtype.newbyteorder("="))
            self.require((found.dtype, found.shape), (native.dtype, native.shape), place)
            self.require(found.tobytes(), native.tobytes(), place)
        elif isinstance(found, CONTAINERS):
            self.container(found, expected, place)
        elif isinstance(found, float):
            self.require(struct.pack("d", found), struct.pack("d", expected), place)
        else:
            self.require(found, expected, place)
        return None

    def container(self, found: Any, expected: Any, place: str) -> None:
        self.require(len(found), len(expected), f"{place}, its length")
        if isinstance(found, set | frozenset):
            found, expected = sorted(found, key=repr), sorted(expected, key=repr)
        for index, (ours, theirs) in enumerate(zip(found, expected, strict=True)):
            self.compare(ours, theirs, f"{place}.{index}")
            if isinstance(found, dict):
                self.compare(found[ours], expected[theirs], f"{place}[{ours!r:.50}]")
        if isinstance(found, collections.OrderedDict):
            self.container(vars(found), vars(expected), f"{place}, its attributes")

    def storage(self, found: Any, expected: Any, place: str) -> None:
        self.alive += [found, expected]
        self.require((found.device, found.nbytes()), (expected.device, expected.nbytes()), place)
        if (
            found.nbytes()
            and not self.pair(found._cdata, expected._cdata, place)
            and found.device.type == "cpu"
        ):
            self.require(bytes_of(found), bytes_of(expected), place)

    def tensor(self, found: Any, expected: Any, place: str) -> None:
        facts = ("dtype", "device", "layout", "requires_grad", "is_leaf", "is_nested", "is_quantized")
        for fact in facts:
            self.require(getattr(found, fact), getattr(expected, fact), f"{place}.{fact}")
        if found.layout != torch.jagged:
            self.container(vars(found), vars(expected), f"{place}, its attributes")
        found, expected = found.detach(), expected.detach()
        if found.is_nested:
            for ours, theirs in zip(found.unbind(), expected.unbind(), strict=True):
                self.require((ours.shape, ours.tolist()), (theirs.shape, theirs.tolist()), place)
            return
        self.require(found.shape, expected.shape, place)
        for method in methods_that_describe(found):
            self.compare(getattr(found, method)(), getattr(expected, method)(), f"{place}.{method}()")
        if found.layout == torch.strided:
            self.storage(found.untyped_storage(), expected.untyped_storage(), f"{place}, its storage")

    def record(self, found: Any, expected: Any, place: str) -> None:
        """Checks what does not depend on how the class pickles itself."""
        if isinstance(expected, np.ndarray | np.generic):
            holds_numbers = expected.dtype.kind in "biufcmM" and expected.dtype.itemsize <= 8
            return self.require(holds_numbers and type(expected) is np.ndarray, False, f"{place}, a record")
        if isinstance(expected, type | types.FunctionType | types.MethodType):
            return None
        self.require(type(expected) in (*CONTAINERS, torch.Tensor, torch.nn.Parameter), False, place)
        if found.attributes:
            self.require(found.class_name.rsplit(".", 1)[-1], type(expected).__name__, place)
        for name, value in found.attributes.items():
            theirs = getattr(expected, "__dict__", {})
            self.compare(
                value, theirs[name] if name in theirs else getattr(expected, name), f"{place}.{name}"
            )
        if isinstance(expected, dict):
            self.container(found.dict_items, dict(expected), place)
        elif isinstance(expected, list):
            self.container(found.list_items, list(expected), place)
        elif isinstance(expected, torch.Tensor) and isinstance(found.arguments[0], torch.Tensor):
            plain = torch.Tensor._make_subclass(torch.Tensor, expected, expected.requires_grad)
            self.tensor(found.arguments[0], plain, place)
        return None


def methods_that_describe(tensor: Any) -> list[str]:
    if tensor.layout == torch.sparse_coo:
        return ["is_coalesced", "_indices", "_values"]
    if tensor.layout in (torch.sparse_csr, torch.sparse_bsr):
        return ["crow_indices", "col_indices", "values"]
    if tensor.layout != torch.strided:
        return ["ccol_indices", "row_indices", "values"]
    methods = ["stride", "storage_offset", "is_conj", "is_neg"]
    if not tensor.is_quantized:
        return methods
    if tensor.qscheme() == torch.per_tensor_affine:
        return [*methods, "qscheme", "q_scale", "q_zero_point"]
    return [*methods, "qscheme", "q_per_channel_axis", "q_per_channel_scales", "q_per_channel_zero_points"]
