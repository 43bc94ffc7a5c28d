"""What the measures give, such as `diff` and `scan`. The compiled half fills them by position."""

from typing import NamedTuple

from ._dtype import DType
from ._native import Tensor


class Change(NamedTuple):
    """Two tensors of one name that differ. The measures are `None` if their values cannot be compared."""

    name: str
    a: Tensor
    b: Tensor
    differing: int | None
    """How many values differ beyond the tolerance."""
    max_absolute: float | None
    max_relative: float | None
    relative_error: float | None
    """The Euclidean norm of `a - b` over that of `b`."""
    cosine: float | None


class Pairing(NamedTuple):
    """Steps that would pair more tensors, in their order. All but a subtree are for both."""

    subtree_a: str | None
    subtree_b: str | None
    state_dict: bool
    dequantize: bool
    layout: str | None
    pairs: int


class Diff(NamedTuple):
    """How two models differ. The measures are of all values that were compared, as one vector."""

    equal: bool
    equal_tensors: int
    changed: list[Change]
    """With the greatest change first."""
    only_in_a: list[str]
    only_in_b: list[str]
    skipped_in_a: dict[str, str]
    """What cannot be read, and so cannot be shown to be equal, with the reason."""
    skipped_in_b: dict[str, str]
    max_absolute: float
    max_relative: float
    relative_error: float
    cosine: float | None
    suggestion: Pairing | None

    def __bool__(self) -> bool:
        raise TypeError("a Diff is neither true nor false; ask for its `equal`")


class Import(NamedTuple):
    """A name that a pickle imports."""

    name: str
    harmless: bool
    place: str
    """The file, and the member of it."""


class Scan(NamedTuple):
    """What loading a file in Python would import."""

    clean: bool
    """Whether everything could be read, and every import is known to be harmless."""
    imports: list[Import]
    problems: list[str]
    """The parts that could not be read to their end, and so may hide more imports."""
    pickles: int

    @property
    def flagged(self) -> list[Import]:
        """The imports that are not known to be harmless."""
        return [each for each in self.imports if not each.harmless]

    def __bool__(self) -> bool:
        raise TypeError("a Scan is neither true nor false; ask for its `clean`")


class Statistics(NamedTuple):
    """Of a tensor's elements as they are stored. Complex ones count by their magnitudes."""

    min: int | float | None
    """Of the finite values, as are `max` and `mean`. `None` if there is none."""
    max: int | float | None
    mean: float | None
    finite: int
    nans: int
    infinities: int


class Fold(NamedTuple):
    """Tensors of one type and shape whose names differ only in their numbers."""

    name: str
    """Such as `layers.{0-31}.norm`."""
    dtype: DType
    shape: tuple[int, ...]
    scheme: str | None
    names: list[str]
    parameters: int
    nbytes: int


class Inventory(NamedTuple):
    """The size of a model. Tied tensors count once, and a quantized layer counts as its values."""

    folds: list[Fold]
    parameters: int
    nbytes: int
    bits_per_weight: float


class LayerCost(NamedTuple):
    """What quantizing one weight has cost."""

    name: str
    scheme: str
    weight_count: int
    bits_per_weight: float
    relative_error: float | None
    """The norm of its error over that of its values. `None` if they were not read."""


class QuantizationReport(NamedTuple):
    """What quantizing a model has cost."""

    bits_per_weight: float
    relative_error: float | None
    layers: list[LayerCost]
    """With the greatest error first."""
