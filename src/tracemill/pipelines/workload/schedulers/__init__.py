"""One module or package for each `system`, as `adapter.py` describes. A name with an underscore is a part of one."""

import importlib
import pkgutil
from types import ModuleType


def systems() -> list[str]:
    return sorted(module.name for module in pkgutil.iter_modules(__path__) if "_" not in module.name)


def adapter(system: str) -> ModuleType:
    return importlib.import_module(f"{__name__}.{system}")
