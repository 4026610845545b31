"""Arguments that have labels, such as a dict or a pandas series, which are matched by name."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from .._warnings import listing
from .data import Names, frame_of, read


class Axis(NamedTuple):
    """What the labels along one axis of an argument may name."""

    what: str
    places: dict[str, Sequence[int]]  # A later entry overrides an earlier one that it overlaps.
    size: int
    named: bool = True  # Otherwise the names are made up, and labels that match none are ignored.
    default: Any = ...  # For a place that no label names. The ellipsis stands for an error.

    @classmethod
    def of(cls, what: str, names: Sequence[str], named: bool = True) -> "Axis":
        return cls(what, {name: [j] for j, name in enumerate(names)}, len(names), named)

    def sources(self, labels: list[str], name: str) -> list[int] | None:
        """For each place the position of its label, or −1."""
        if not self.named and self.places.keys().isdisjoint(labels):
            return None
        if unknown := [label for label in labels if label not in self.places]:
            raise ValueError(
                f"{name} has the label {unknown[0]!r:.60}, which names no {self.what}; choose "
                f"from {listing(list(self.places))}, or give a list to match by position"
            )
        given = {label: i for i, label in enumerate(labels)}
        if len(given) < len(labels):
            twice = next(label for i, label in enumerate(labels) if given[label] != i)
            raise ValueError(f"{name} has the label {twice!r:.60} twice; give each once")
        found = np.full(self.size, -1)
        for label, places in self.places.items():
            if label in given:
                found[list(places)] = given[label]
        if self.default is ... and (found < 0).any():
            lacking = [n for n, places in self.places.items() if np.argmin(found) in places]
            raise ValueError(
                f"{name} lacks the label {lacking[-1]!r}; give each {self.what} a value"
            )
        sources: list[int] = found.tolist()
        return sources


class Outline(NamedTuple):
    """The names of a model's parts."""

    features: Axis  # The name of a term stands for all of its features.
    penalties: Axis

    @classmethod
    def of(cls, fit: Any) -> "Outline":
        """``fit`` is the kernel's."""
        if isinstance(fit, Outline):
            return fit
        features = Axis.of("feature", fit.feature_names(), bool(fit.predictor.names()))
        terms = fit.terms()
        spans = {t.name: range(t.first, t.first + t.count) for t in terms}
        wider = {name: places for name, places in spans.items() if name not in features.places}
        penalised = [term for term in terms if term.lam_count]
        lams: Any = {t.name: range(t.first_lam, t.first_lam + t.lam_count) for t in penalised}
        return cls(
            features._replace(places=wider | features.places),
            Axis("penalised term", lams, sum(t.lam_count for t in terms), default=None),
        )


def labels_of(value: Any) -> list[list[str] | None]:
    """Those of each axis. An index that only counts from 0 has none."""
    if isinstance(value, Mapping):
        return [list(map(str, value))]
    if hasattr(value, "iloc"):
        counts = (axis.tolist() == list(range(len(axis))) for axis in value.axes)
        return [None if c else list(map(str, a)) for c, a in zip(counts, value.axes, strict=True)]
    tabular = hasattr(value, "columns") and (frame := frame_of(value, "an argument")) is not None
    return [None, list(frame.names)] if tabular and frame else []


def arranged(value: Any, name: str, *axes: Axis | None) -> Any:
    """The values in the order of these axes. One without labels is left as it is."""
    if not any(labels := labels_of(value)):
        return value
    if isinstance(value, Mapping):
        values = np.array(list(value.values()), dtype=object)
    else:
        values = value.to_numpy() if hasattr(value, "iloc") else read(value, name).dense()
    for number, (own, axis) in enumerate(zip(labels, axes, strict=False)):
        if own is None or axis is None:
            continue
        axis = axis._replace(named=True) if isinstance(value, Mapping) else axis
        if (sources := axis.sources(own, name)) is None:
            continue
        if -1 in sources:
            default = np.full_like(values.take([0], number), axis.default, dtype=object)
            values = np.concatenate([values, default], number)
        values = values.take(sources, number)
    return values.tolist() if values.dtype.kind == "O" else values


class Labels:
    """The names of a model's parts. Those of the features are learnt when they are first needed."""

    def __init__(self, outline: Callable[[], Any], targets: Names) -> None:
        self._outline = outline
        self._found: Outline | None = None
        self.targets = Axis.of("target", targets or (), bool(targets))

    def _known(self) -> Outline:
        self._found = self._found or Outline.of(self._outline())
        return self._found

    def features(self, default: Any = ...) -> Axis:
        return self._known().features._replace(default=default)

    def penalties(self) -> Axis:
        return self._known().penalties


class Labelled(NamedTuple):
    """An argument that is converted once the names are known."""

    convert: Callable[[Labels], Any]


def by_label(convert: Callable[..., Any], axes: Callable[[Labels], Any], **values: Any) -> Any:
    """Return ``convert`` of the values, or a `Labelled` if some need arranging along their axes.

    ``axes`` gives a tuple of those for each value.
    """
    if not any(any(labels_of(value)) for value in values.values()):
        return convert(*values.values())

    def later(labels: Labels) -> Any:
        pairs = zip(values.items(), axes(labels), strict=True)
        return convert(*(arranged(value, name, *own) for (name, value), own in pairs))

    return Labelled(later)


def matched(
    settings: dict[str, Any], arguments: Sequence[Any], targets: Names, outline: Callable[..., Any]
) -> list[Any]:
    """Return the arguments and then the settings, with nothing `Labelled` left in them.

    ``outline`` makes the kernel's outline of the model from settings.
    """
    if Labelled not in map(type, (*arguments, *settings.values())):
        return [*arguments, settings]
    quiet = {"penalty": None, "bounds": None, "progress": False}
    labels = Labels(lambda: outline(settings | quiet), targets)

    def ready(value: Any) -> Any:
        return value.convert(labels) if isinstance(value, Labelled) else value

    return [*map(ready, arguments), {name: ready(value) for name, value in settings.items()}]
