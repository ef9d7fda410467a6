"""Pick the highest values of each row of a table."""

import numpy as np

from mhan.kernels.compiled import kernel, part
from mhan.kernels.ragged import Floats, Ints, as_floats

# A row's columns are dealt into so many groups, whose maxima rule out most values.
_GROUPS = 64


def highest(table: Floats, kept: int) -> Ints:
    """The columns of each row's highest values, (rows, kept), highest first. Ties go to the lower column."""
    return _highest(as_floats(table), min(kept, table.shape[1]))


@part
def _floor(row: Floats, kept: int, peaks: Floats) -> np.float32:
    """A value that at least `kept` of the row's reach. `peaks` is scratch space."""
    floor = -np.float32(np.inf)
    peaks[:] = floor
    for first in range(0, len(row), _GROUPS):
        block = row[first : first + _GROUPS]
        for group in range(len(block)):
            peaks[group] = block[group] if block[group] > peaks[group] else peaks[group]
    for peak in peaks:
        reaching = np.int32(0)
        for group in range(len(peaks)):
            reaching = np.int32(reaching + (peaks[group] >= peak))
        floor = max(floor, peak if reaching >= kept else -np.float32(np.inf))
    return floor


@kernel
def _highest(table: Floats, kept: int) -> Ints:
    columns, values = np.empty((len(table), kept), np.intp), np.empty(kept, np.float32)
    peaks = np.empty(_GROUPS, np.float32)
    for number in range(len(table) if kept else 0):
        row, best, size = table[number], columns[number], 0
        floor = _floor(row, kept, peaks)
        for column in range(len(row)):
            value = row[column]
            if not value < floor and (size < kept or value > values[kept - 1]):
                place, size = min(size, kept - 1), size + 1
                while place and values[place - 1] < value:
                    values[place], best[place], place = values[place - 1], best[place - 1], place - 1
                values[place], best[place] = value, column
    return columns
