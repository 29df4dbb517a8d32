"""Everything that the compiled module looks up by name."""

import os
import traceback
from types import CodeType

from sidus._compiled import pack_arguments, resolve_body
from sidus._cuda import DeviceArray, call_on_stream
from sidus._errors import CancelledError, Error, NoWorkerError, TaskError

__all__ = [
    "CancelledError",
    "DeviceArray",
    "Error",
    "NoWorkerError",
    "TaskError",
    "call_on_stream",
    "describe_exception",
    "file_outside_package",
    "pack_arguments",
    "resolve_body",
]

# A failure's text is cut off after 4 KiB on its way to another rank, and a traceback's end says the most.
_MOST_TEXT_BYTES = 3500
_MOST_LINE_BYTES = 600


def _shorten(text: bytes, most: int) -> bytes:
    return text if len(text) <= most else text[: most // 3] + b" [...] " + text[-2 * most // 3 :]


def _encode(text: str) -> bytes:
    return text.replace("\0", "\\0").encode(errors="backslashreplace")


def describe_exception(raised: BaseException) -> bytes:
    """Return an exception's own words, and then its traceback."""
    report = traceback.TracebackException.from_exception(raised)
    headline = f"{type(raised).__name__}: {report}".removesuffix(": ")
    lines = (headline + "\n" + "".join(report.format())).splitlines()
    return _shorten(b"\n".join(_shorten(_encode(each), _MOST_LINE_BYTES) for each in lines), _MOST_TEXT_BYTES)


def file_outside_package(code: CodeType) -> bytes | None:
    """Return the file of a function that is not the package's own."""
    is_ours = os.path.dirname(code.co_filename) == os.path.dirname(__file__)
    return None if is_ours else _encode(code.co_filename)
