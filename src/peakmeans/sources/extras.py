"""Libraries that only some formats need, and that are installed as extras."""

import importlib
from typing import Any

from peakmeans.errors import InputError


def require(module: str, extra: str, purpose: str) -> Any:
    """Import a module that the named extra installs. `purpose` begins the message, as in "Reading scene.tif"."""
    try:
        return importlib.import_module(module)
    except ModuleNotFoundError as error:
        raise InputError(f"{purpose} needs {error.name}. Install it with: pip install 'peakmeans[{extra}]'") from None
