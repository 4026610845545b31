"""One table in each library that gramfit reads."""

import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

# Older versions of polars have only the decimal.
LONG_INTEGER = getattr(pl, "Int128", pl.Decimal(38, 0))


def in_chunks(table):
    """Cut at an odd row, so that the second chunk's bits start within a byte."""
    return pa.concat_tables([table.slice(0, 13), table.slice(13)])


LIBRARIES = {
    "pandas": lambda frame: frame,
    "pandas, nullable": lambda frame: frame.convert_dtypes(),
    "pandas on Arrow": lambda frame: pa.table(frame).to_pandas(types_mapper=pd.ArrowDtype),
    "polars": lambda frame: pl.from_arrow(in_chunks(pa.table(frame)), rechunk=False),
    "Arrow": lambda frame: in_chunks(pa.table(frame)),
}
each_library = pytest.mark.parametrize("convert", LIBRARIES.values(), ids=LIBRARIES)
