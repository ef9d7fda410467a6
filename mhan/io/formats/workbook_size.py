"""Refuse a workbook that would fill the memory.

calamine holds a sheet's whole rectangle, so one stray cell far from the data can take gigabytes, and then
it aborts the process. So a child process, whose memory is capped, loads the workbook first.
"""

import contextlib
import io
import subprocess
import sys

_LOADED, _OTHER_ERROR, _TOO_LARGE = 0, 1, 3


def fits(workbook: bytes, sheet: str | None, most_cells: int, most_bytes: int) -> bool:
    """Whether the named sheet, or else each visible one, is within the limits."""
    command = [sys.executable, "-P", __file__, sheet or "", str(most_cells), str(most_bytes)]
    return subprocess.run(command, input=workbook, capture_output=True).returncode in (_LOADED, _OTHER_ERROR)


def _load(wanted: str, most_cells: int, most_bytes: int) -> int:
    from python_calamine import CalamineError, CalamineWorkbook, SheetVisibleEnum

    with contextlib.suppress(ImportError, ValueError):  # Windows has no caps, or a lower one is set
        import resource

        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        resource.setrlimit(resource.RLIMIT_AS, (most_bytes, most_bytes))
    workbook = CalamineWorkbook.from_filelike(io.BytesIO(sys.stdin.buffer.read()))
    for each in workbook.sheets_metadata:
        if each.name.strip().casefold() == wanted if wanted else each.visible == SheetVisibleEnum.Visible:
            try:
                sheet = workbook.get_sheet_by_name(each.name)
            except CalamineError as error:  # newer versions refuse the largest sheets themselves
                return _TOO_LARGE if "limit exceeded" in str(error) else _OTHER_ERROR
            if sheet.height * sheet.width > most_cells:
                return _TOO_LARGE
    return _LOADED


if __name__ == "__main__":
    sys.exit(_load(sys.argv[1].strip().casefold(), int(sys.argv[2]), int(sys.argv[3])))
