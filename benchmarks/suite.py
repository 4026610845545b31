"""What asv tracks: time and peak memory of the workloads, with NumPy beside the plain fits."""

from typing import Any, ClassVar

from .workloads import JOBS, SHAPES, numpy_ridge

_WORK = {work.name: work for work in SHAPES + JOBS}


class Ridge:
    params = ([work.name for work in SHAPES], ["gramfit", "NumPy"])
    param_names = ("shape", "library")

    def setup(self, name: str, library: str) -> None:
        self.data = _WORK[name].data()
        self.fit = _WORK[name].ours if library == "gramfit" else numpy_ridge

    def time_fit(self, *_: Any) -> None:
        self.fit(*self.data)

    def peakmem_fit(self, *_: Any) -> None:
        self.fit(*self.data)


class Jobs:
    params: ClassVar[list[str]] = [work.name for work in JOBS]
    param_names = ("job",)

    def setup(self, name: str) -> None:
        self.data = _WORK[name].data()

    def time_job(self, name: str) -> None:
        _WORK[name].ours(*self.data)

    def peakmem_job(self, name: str) -> None:
        _WORK[name].ours(*self.data)


def timeraw_import() -> tuple[str, str]:
    return "import gramfit", "import numpy"
