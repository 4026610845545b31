"""Turns what people pass into arrays and numbers that the kernel reads in place."""

import numbers
from collections.abc import Callable
from contextlib import suppress
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

Array: TypeAlias = NDArray[np.float64]
# A float for a 1-D y, and an array of K values for a 2-D one.
PerTarget: TypeAlias = float | Array

NUMERIC = "fiub"


def is_real(kind: type) -> bool:
    """Decimal is a Number but not a Real, and NumPy counts a duration as an integer."""
    unreal = complex | np.complexfloating | np.timedelta64
    return issubclass(kind, numbers.Number | np.bool_) and not issubclass(kind, unreal)


def may_be_rounded(values: Array) -> NDArray[np.bool_]:
    return (np.abs(values) >= 2.0**53) & (np.abs(values) <= 2.0**64)


def from_objects(objects: NDArray[Any], name: str) -> NDArray[Any]:
    """Convert Python numbers, keeping every digit of integers of up to 64 bits."""
    kinds = set(map(type, objects.flat))
    if not all(map(is_real, kinds)):
        item = next(item for item in objects.flat if not is_real(type(item)))
        hint = ", or read it with gf.Categorical" if name == "X" and isinstance(item, str) else ""
        row = next(i for i, other in np.ndenumerate(objects) if other is item)[:1]
        where = f" at row {row[0]}" if row else ""
        raise TypeError(f"{name} holds {item!r:.60}{where}; give real numbers only{hint}")
    if all(issubclass(kind, numbers.Integral) for kind in kinds):
        with suppress(OverflowError):
            return objects.astype(np.int64)
    try:
        values = objects.astype(np.float64)
    except OverflowError as error:
        raise ValueError(f"{name} holds a number beyond 1e308; rescale it") from error
    large = may_be_rounded(values)
    if all(issubclass(kind, float) for kind in kinds) or not large.any():
        return values
    if (np.isfinite(values) & (values == np.trunc(values))).all():
        whole = [int(item) for item in np.where(large, objects, values).flat]
        for dtype in (np.int64, np.uint64):
            if np.iinfo(dtype).min <= min(whole) and max(whole) <= np.iinfo(dtype).max:
                return np.array(whole, dtype).reshape(objects.shape)
    # Only this type holds both fractions and such integers, and not on Windows or Apple silicon.
    longer = values.astype(np.longdouble)
    longer[large] = [np.longdouble(int(item)) for item in objects[large]]
    return longer


def is_sparse(value: Any) -> bool:
    return hasattr(value, "tocsr") and hasattr(value, "nnz")


def as_array(value: Any, name: str) -> NDArray[Any]:
    """Return real numbers in any layout, copying only what is not yet an array of them."""
    if is_sparse(value):
        raise TypeError(f"{name} is a sparse matrix, which only X may be; use {name}.toarray()")
    listed = isinstance(value, list | tuple)
    try:
        masked = listed and any(
            hasattr(kind, "mask") for kind in set(map(type, value)) if issubclass(kind, np.ndarray)
        )
        array = np.ma.array(value) if masked else np.asanyarray(value)
    except ValueError as error:
        raise ValueError(f"{name} is ragged; give rows of equal length") from error
    if type(array) is not np.ndarray and np.ma.is_masked(array):
        row = np.unravel_index(np.argmax(np.ma.getmask(array)), array.shape or (1,))[0]
        raise ValueError(
            f"{name} has a masked entry at row {row}; drop the rows under the mask, or fill them"
        )
    array = np.asarray(array)
    if array.dtype.kind == "O":
        return from_objects(array, name)
    # NumPy rounds the large integers of a list that also holds floats.
    if listed and array.dtype == np.float64 and may_be_rounded(array).any():
        return from_objects(np.array(value, dtype=object), name)
    if array.dtype.kind not in NUMERIC:
        kind = {"c": "complex", "U": "text", "S": "text", "T": "text"}.get(array.dtype.kind, "such")
        hint = ", or read it with gf.Categorical" if (name, kind) == ("X", "text") else ""
        raise TypeError(
            f"{name} has dtype {array.dtype}; convert {kind} data to real numbers{hint}"
        )
    return array


def as_matrix(value: Any, name: str) -> NDArray[Any]:
    """The same, for one or two dimensions."""
    array = as_array(value, name)
    if array.ndim not in (1, 2):
        raise ValueError(f"{name} has shape {array.shape}; give a 1-D or 2-D array")
    return array


def checked_features(function: Callable[[Array], Any], name: str) -> Callable[[Array], Array]:
    """The function of a custom basis, as the kernel calls it."""

    def features(rows: Array) -> Array:
        values = as_matrix(function(rows), f"the result of the custom basis {name!r}")
        return np.ascontiguousarray(values[:, None] if values.ndim == 1 else values, np.float64)

    return features


def as_floats(value: Any, name: str) -> list[float]:
    """One number, or a flat list of them."""
    array = as_array(value, name)
    if array.ndim > 1 or array.size == 0:
        raise ValueError(f"{name} has shape {array.shape}; give a number or a 1-D list of them")
    return [float(item) for item in array.flat]


def as_float(value: Any, name: str) -> float:
    array = as_array(value, name)
    if array.ndim != 0:
        raise ValueError(f"{name} has shape {array.shape}; give one number")
    return float(array)


def as_whole(value: Any, name: str, least: int = -(2**31), most: int = 2**31 - 1) -> int:
    if isinstance(value, bool) or not isinstance(value, numbers.Real):
        raise TypeError(f"{name} is {value!r}; give a whole number")
    number: Any = value
    if not least <= number <= most or number != int(number):
        limit = f" from {least} to {most}" if least >= 0 else " of a sensible size"
        raise ValueError(f"{name} is {value}; give a whole number{limit}")
    return int(number)


def as_flag(value: Any, name: str) -> bool:
    if not isinstance(value, int | np.integer | np.bool_) or value not in (0, 1):
        raise TypeError(f"{name} is {value!r}; give True or False")
    return bool(value)


def as_threads(value: Any) -> int:
    """The kernel takes 0 for the default."""
    return 0 if value is None else as_whole(value, "threads", 1)


def as_seed(value: Any) -> int:
    if value is None:
        return int(np.random.SeedSequence().generate_state(1, np.uint64)[0])
    return as_whole(value, "seed", 0, 2**64 - 1)


def read_only(values: Any) -> Array:
    array = np.asarray(values, dtype=np.float64)
    array.flags.writeable = False
    return array


def per_target(values: Any, flat: bool) -> PerTarget:
    """Present a result whose last axis is the targets, without that axis if y was 1-D."""
    array = read_only(values)
    if not flat:
        return array
    return float(array[0]) if array.ndim == 1 else array[..., 0]
