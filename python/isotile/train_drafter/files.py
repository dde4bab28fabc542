"""Files that are whole or absent, whenever the process is killed."""

import os
from pathlib import Path


def write_atomically(path: Path, data: bytes | memoryview) -> None:
    unfinished = path.with_name(path.name + ".part")
    try:
        with unfinished.open("wb") as file:
            file.write(data)
            file.flush()
            os.fsync(file.fileno())
        unfinished.replace(path)
    finally:
        unfinished.unlink(missing_ok=True)
