"""Builds the Python package into a folder, from where the sweep imports it."""

import sys
from pathlib import Path

from python_package import install

install(Path(sys.argv[1]), "dev")
