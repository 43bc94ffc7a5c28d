"""Opens any model's weights, executing nothing. PyTorch and NumPy are imported only when needed."""

from ._native import __version__ as __version__

# Most of the time of an import goes to `typing`, which the command and a mere listing have no need for.
TYPE_CHECKING = False
if TYPE_CHECKING:
    from ._public import *  # noqa: F403
else:
    from ._native import Notice, Tensor, Weights, open, scan  # noqa: F401

    def __getattr__(name):
        # A private name is a module that is about to be imported.
        if name == "__all__" or not name.startswith("_"):
            from . import _public

            globals().update({each: getattr(_public, each) for each in ["__all__", *_public.__all__]})
        if name not in globals():
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return globals()[name]

    def __dir__():
        return sorted(__getattr__("__all__"))
