"""What stands for the objects and the classes that a checkpoint names."""

import reprlib
from collections.abc import Iterator
from typing import Any

_METHODS_OF_DICT = ("get", "items", "keys", "values")


class Name(str):
    """A class or a function that was not imported, as `module.name`."""

    __slots__ = ()

    def __repr__(self) -> str:
        return f"Name({super().__repr__()})"


class Record:
    """An object that was not made. `record.lr` reads its attributes, and `record[key]` its contents."""

    __slots__ = (
        "arguments",
        "attributes",
        "class_name",
        "custom_state",
        "dict_items",
        "keywords",
        "list_items",
    )

    def __init__(self, class_name: str) -> None:
        self.class_name = class_name
        """Its class, or the function that makes it, as `module.name`."""
        self.attributes: dict[Any, Any] = {}
        """All of them, also those that have the name of one of these fields."""
        self.arguments: tuple[Any, ...] = ()
        """Those of the call. A subclass of `torch.Tensor` has its data here."""
        self.keywords: dict[str, Any] = {}
        self.custom_state: Any = None
        """What its `__getstate__` gave, unless that is its attributes."""
        self.list_items: list[Any] = []
        """What it holds as a list."""
        self.dict_items: dict[Any, Any] = {}
        """What it holds as a dict."""

    def __getattr__(self, name: str) -> Any:
        # Libraries probe for protocols by such names, and a copy has no fields at first.
        if name.startswith("__") or name in Record.__slots__:
            raise AttributeError(name)
        if name in self.attributes:
            return self.attributes[name]
        # Without `keys`, `dict(record)` would take each key of two letters for a pair.
        if name in _METHODS_OF_DICT and isinstance(contents := self._contents(), dict):
            return getattr(contents, name)
        # Settings are often a dict whose class offers its entries as attributes.
        if name in self.dict_items:
            return self.dict_items[name]
        raise AttributeError(f"the record of {self.class_name!r} has no attribute {name!r}")

    def __setattr__(self, name: str, value: Any) -> None:
        if name in Record.__slots__:
            return object.__setattr__(self, name, value)
        # Such a class may keep each setting in both places.
        if name in self.dict_items:
            self.dict_items[name] = value
        if name in self.attributes or name not in self.dict_items:
            self.attributes[name] = value

    @property
    def __dict__(self) -> dict[Any, Any]:  # type: ignore[override]
        return self.attributes

    def __getstate__(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in Record.__slots__}

    def __setstate__(self, fields: dict[str, Any]) -> None:
        for name, value in fields.items():
            setattr(self, name, value)

    def __dir__(self) -> list[str]:
        return [*Record.__slots__, *(name for name in self.attributes if isinstance(name, str))]

    def _contents(self) -> dict[Any, Any] | list[Any]:
        return self.dict_items or self.list_items or self.attributes

    def __getitem__(self, key: Any) -> Any:
        return self._contents()[key]

    def __len__(self) -> int:
        return len(self._contents())

    def __bool__(self) -> bool:
        """True even if it is empty, since a path or a member of an enum has only `arguments`."""
        return True

    def __iter__(self) -> Iterator[Any]:
        return iter(self._contents())

    @reprlib.recursive_repr()
    def __repr__(self) -> str:
        fields = ((name, getattr(self, name)) for name in Record.__slots__ if name != "class_name")
        empty = (tuple, list, dict, type(None))
        shown = (f", {name}={value!r}" for name, value in fields if not isinstance(value, empty) or value)
        return f"Record({self.class_name!r}{''.join(shown)})"


class Records:
    """Makes the records of one checkpoint."""

    def __init__(self) -> None:
        self._of_records: list[Record] = []

    def __call__(self, class_name: str) -> Record:
        record = Record(class_name)
        if class_name == f"{__name__}.Record":
            self._of_records.append(record)
        return record

    def unwrap(self) -> None:
        """Turns each filled record of a record, which a resumed run has saved again, into that record."""
        empty = Record("").__getstate__()
        for record in self._of_records:
            fields = record.attributes
            if fields.keys() == empty.keys() and all(
                empty[name] is None or type(value) is type(empty[name]) for name, value in fields.items()
            ):
                record.__setstate__(fields)
