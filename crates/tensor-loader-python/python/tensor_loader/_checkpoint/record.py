"""What stands for the objects and the classes that a checkpoint names."""

import reprlib
from collections.abc import Iterator
from typing import Any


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
        try:
            return self.attributes[name]
        except KeyError:
            raise AttributeError(f"the record of {self.class_name!r} has no attribute {name!r}") from None

    def __dir__(self) -> list[str]:
        return [*Record.__slots__, *(name for name in self.attributes if isinstance(name, str))]

    def _contents(self) -> dict[Any, Any] | list[Any]:
        return self.dict_items or self.list_items or self.attributes

    def __getitem__(self, key: Any) -> Any:
        return self._contents()[key]

    def __iter__(self) -> Iterator[Any]:
        return iter(self._contents())

    @reprlib.recursive_repr()
    def __repr__(self) -> str:
        fields = ((name, getattr(self, name)) for name in Record.__slots__ if name != "class_name")
        empty = (tuple, list, dict, type(None))
        shown = (f", {name}={value!r}" for name, value in fields if not isinstance(value, empty) or value)
        return f"Record({self.class_name!r}{''.join(shown)})"
