"""What a live module can tell of itself. These files import PyTorch, so only a module brings them in.

None of them knows an architecture: each asks the module, or the installed library that made it.
"""
