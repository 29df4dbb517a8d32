"""Runs the ``sidus`` command that comes with the package, as in ``python -m sidus report out``."""

import os
import sys
from pathlib import Path


def main() -> None:
    """Become the command."""
    folder = Path(__file__).parent
    command = folder / "sidus"
    if not command.exists():
        sys.exit("sidus: this package was built without the command, which needs CLI11")
    # The command's own run path names the folders of the build.
    libraries = os.pathsep.join(filter(None, [str(folder), os.environ.get("LD_LIBRARY_PATH")]))
    os.execve(command, ["sidus", *sys.argv[1:]], {**os.environ, "LD_LIBRARY_PATH": libraries})


if __name__ == "__main__":
    main()
