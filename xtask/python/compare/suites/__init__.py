"""The table of suites. Each is a module here that defines `SUITE`, with `_` in its name for `-`."""

import importlib

from compare.suite import Suite

# They run in this order.
TABLE = {
    "warm": "listing, loading and writing each format, with the file in the page cache",
    "memory": "what listing, loading, streaming and converting cost in memory",
}


def load(name: str) -> Suite:
    suite: Suite = importlib.import_module(f"{__name__}.{name.replace('-', '_')}").SUITE
    return suite
