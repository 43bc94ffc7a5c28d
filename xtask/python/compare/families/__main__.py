"""Runs a family's producers, in the environment that has them.

usage: python -m compare.families FAMILY write FOLDER
       python -m compare.families FAMILY PEER check WORKLOAD PATH
"""

import sys
from pathlib import Path

from compare import families
from compare.harness import check_and_time

match sys.argv[1:]:
    case [name, "write", folder]:
        families.load()[name].write(Path(folder))
    case [name, peer, "check", workload, path]:
        check_and_time(families.load()[name].peers[peer](workload, Path(path)), Path(path))
    case _:
        sys.exit(__doc__)
