"""The heavy readers, which are installed only on request."""

import importlib
from pathlib import Path
from typing import Any

from tabtrust.errors import InputError


def reader_for(path: Path, module: str, extra: str) -> Any:
    """Import a module, or say how to install it."""
    try:
        return importlib.import_module(module)
    except ImportError:
        raise InputError(
            f"{path} is read with {module}, which is not installed. In your clone of tabtrust, "
            f'run: pip install ".[{extra}]"'
        ) from None
