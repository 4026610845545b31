"""What asv tracks: time and peak memory of the workloads, with NumPy beside the plain fits."""

from typing import Any, ClassVar

from . import additive, glm, inference, lasso, many, neighbours, scans, tables
from .in_r import InR
from .splines import PSpline
from .workloads import JOBS, SHAPES, numpy_ridge

RACES = (
    neighbours.RACES
    | tables.RACES
    | additive.RACES
    | many.RACES
    | inference.RACES
    | lasso.RACES
    | glm.RACES
    | scans.RACES
)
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


class Races:
    params = (list(RACES), ["ours", "peer"])
    param_names = ("job", "side")
    timeout = 600

    def setup(self, name: str, side: str) -> None:
        try:
            self.job = getattr(RACES[name][0](), side)
            if isinstance(self.job, InR):
                self.job()  # R's start is not part of the time.
        except (ModuleNotFoundError, FileNotFoundError) as error:
            raise NotImplementedError("a peer is not installed") from error  # asv then skips it.

    def time_job(self, *_: Any) -> None:
        self.job()

    def peakmem_job(self, *_: Any) -> None:
        self.job()


class Splines:
    params = ([102, 1002], ["ridge", "scipy_ridge", "predict", "scipy_predict", "leave_one_out"])
    param_names = ("columns", "job")

    def setup(self, columns: int, job: str) -> None:
        self.job = getattr(PSpline(columns), job)
        if "predict" in job:
            self.job()  # The fit is not part of the time.

    def time_job(self, *_: Any) -> None:
        self.job()

    def peakmem_job(self, *_: Any) -> None:
        self.job()


def timeraw_import() -> tuple[str, str]:
    return "import gramfit", "import numpy"
