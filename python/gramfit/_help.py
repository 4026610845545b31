"""Makes ``help()`` complete without writing each shared parameter many times."""

import inspect
import re
from collections.abc import Callable
from typing import Any, TypeVar

from ._input.options import DEFAULTS, Options

T = TypeVar("T")

_REFERRAL = re.compile(r"^([\w, ]+)\n    As for `[\w.]+`\.$", re.M)
_ENTRY = re.compile(r"^(\w+) : .*(?:\n    .*)*", re.M)


def _signature(function: Any, defaults: dict[str, Any]) -> inspect.Signature:
    """With the options that its docstring lists in place of ``**options``."""
    signature = inspect.signature(function)
    own = [p for p in signature.parameters.values() if p.kind is not p.VAR_KEYWORD]
    names = [m[1] for m in _ENTRY.finditer(function.__doc__) if m[1] not in signature.parameters]
    kind, types = inspect.Parameter.KEYWORD_ONLY, Options.__annotations__
    shared = [
        inspect.Parameter(name, kind, default=defaults[name], annotation=types[name])
        for name in names
        if name in DEFAULTS
    ]
    return signature.replace(parameters=own + shared)


def parameters_from(*sources: Any, **defaults: Any) -> Callable[[T], T]:
    """Replace a docstring's entry "a, b: As for `source`." by the sources' entries for a and b."""

    def complete(documented: Any) -> Any:
        if documented.__doc__:  # Python drops docstrings under -OO.
            texts = (inspect.cleandoc(source.__doc__) for source in sources)
            entries = {m[1]: m[0] for text in texts for m in _ENTRY.finditer(text)}
            documented.__doc__ = _REFERRAL.sub(
                lambda m: "\n".join(entries[name] for name in m[1].split(", ")),
                inspect.cleandoc(documented.__doc__),
            )
            if inspect.isfunction(documented) and "options" in documented.__annotations__:
                documented.__dict__["__signature__"] = _signature(documented, DEFAULTS | defaults)
        return documented

    return complete
