"""Reads a text file as editors and shells save it."""

import codecs
from pathlib import Path

from dessim.scenarios.errors import Problem, ScenarioError
from dessim.scenarios.units import format_bytes

# UTF-32 comes first because its little-endian mark begins with UTF-16's.
_MARKS = {
    codecs.BOM_UTF32_LE: "utf-32-le",
    codecs.BOM_UTF32_BE: "utf-32-be",
    codecs.BOM_UTF16_LE: "utf-16-le",
    codecs.BOM_UTF16_BE: "utf-16-be",
    codecs.BOM_UTF8: "utf-8",
}
# Without a mark, the zero bytes of the first ASCII character give a wide encoding away (YAML 1.2, section 5.2).
_ZEROS = {
    (False, True, True, True): "utf-32-le",
    (True, True, True, False): "utf-32-be",
    (False, True): "utf-16-le",
    (True, False): "utf-16-be",
}


def read_text(path: str | Path, limit_bytes: int) -> str:
    """The file's text, with no byte-order mark and with `\\n` line ends. Raises a ScenarioError that names the file."""
    text = _decode(_read_bytes(path, limit_bytes))
    if text is None or "\0" in text:
        raise _error(path, "is not a text file in a known encoding. Save it as plain text in UTF-8.")
    return text.lstrip("\ufeff").replace("\r\n", "\n").replace("\r", "\n")


def _read_bytes(path: str | Path, limit_bytes: int) -> bytes:
    try:
        # Read up to the limit and do not ask for the size: a pipe has none.
        with Path(path).open("rb") as file:
            data = file.read(limit_bytes + 1)
    except FileNotFoundError:
        raise _error(path, "there is no such file.") from None
    except IsADirectoryError:
        raise _error(path, "is a folder, not a file.") from None
    except (OSError, ValueError) as error:
        raise _error(path, f"cannot be read: {getattr(error, 'strerror', error)}.") from None
    if len(data) > limit_bytes:
        raise _error(path, f"is larger than the limit of {format_bytes(limit_bytes, binary=True)}.")
    return data


def _decode(data: bytes) -> str | None:
    for encoding in _encodings(data):
        try:
            return data.decode(encoding)
        except UnicodeDecodeError:
            continue
    return None


def _encodings(data: bytes) -> list[str]:
    zeros = tuple(byte == 0 for byte in data[:4])
    marked = [encoding for mark, encoding in _MARKS.items() if data.startswith(mark)]
    wide = [encoding for pattern, encoding in _ZEROS.items() if zeros[: len(pattern)] == pattern]
    # What is not UTF-8 most often comes from Windows' western code page, with an accent or the µ of µs in it.
    return (marked + wide)[:1] or ["utf-8", "cp1252"]


def _error(path: str | Path, message: str) -> ScenarioError:
    return ScenarioError([Problem("", message, file=str(path))])
