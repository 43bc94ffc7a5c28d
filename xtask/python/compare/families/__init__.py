"""The families of the suite `frameworks`. Each is a module here that defines `FAMILY`."""

import importlib
import pkgutil

from compare.families.family import Family


def load() -> dict[str, Family]:
    names = sorted({module.name for module in pkgutil.iter_modules(__path__)} - {"family", "__main__"})
    return {name: importlib.import_module(f"{__name__}.{name}").FAMILY for name in names}
