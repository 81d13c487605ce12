"""Reading bytes as text, and writing files so that nothing is lost."""

import errno
import io
import os
import secrets
import shutil
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, BinaryIO

from backpass.common.errors import InputError, OptionError

# Other code pages are left to --encoding: a table has too few words to tell them apart by.
ENCODINGS = ["ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "cp1252"]
SAMPLE_BYTES = 2**25


@contextmanager
def as_text(file: Any, encoding: str = "") -> Iterator[io.TextIOWrapper]:
    """A binary file's text, with plain line ends, in that encoding or else the detected one."""
    import chardet

    buffered = io.BufferedReader(file, SAMPLE_BYTES)
    name = (
        encoding
        or chardet.detect(buffered.peek(), max_bytes=SAMPLE_BYTES, include_encodings=ENCODINGS)[
            "encoding"
        ]
    )
    if not name:
        raise InputError("it is not text")
    try:
        text = io.TextIOWrapper(buffered, "utf-8" if name == "ascii" else name)
    except LookupError:
        raise InputError(f"there is no encoding called {name!r}") from None
    try:
        yield text
    except UnicodeError as error:
        cause = f"its text is not all {text.encoding}"
        message = f"{cause} ({error}); --encoding names another"
        raise OptionError(message, cause, "encoding") from None


def check_output(path: Path, inputs: Iterable[Path] = ()) -> None:
    """Refuse, before any long work, a path that must not or cannot be written."""
    if path.is_dir():
        raise InputError(f"{path} is a folder; name a file to write")
    if _is_stream(path):
        return
    folder = Path(os.path.realpath(path)).parent
    if is_among(path, inputs):
        raise InputError(f"{path} is an input of this command; write to another file")
    if not folder.is_dir():
        raise InputError(f"{path} cannot be written: there is no folder {folder}")
    if _is_read_only(path):
        raise InputError(f"{path} cannot be written: it is read-only")
    try:  # a folder's mode tells nothing: Windows marks Documents read-only, and writes to it
        tempfile.TemporaryFile(dir=folder).close()
    except OSError as error:
        raise InputError(f"{path} cannot be written in its folder: {error.strerror}") from None


def check_kind(path: Path, kind: str, mark: bytes, option: str) -> None:
    """Refuse to replace a file that does not start as one of this kind does, such as a table."""
    if path.is_file() and not _is_stream(path):
        with path.open("rb") as file:
            start = file.read(500).replace(b"\0", b"").lower()
        if start and mark not in start:
            raise InputError(f"{path} exists and is not a {kind}; name another file with {option}")


@contextmanager
def replacing(path: Path) -> Iterator[BinaryIO]:
    """A file that takes the place of `path` in one step, once the block has ended well.

    So an interrupt or a full disk leaves the earlier file whole. A device or a pipe is written to.
    """
    if _is_stream(path):
        with path.open("ab") as file:
            yield file
        return
    if _is_read_only(path):
        raise PermissionError(errno.EACCES, "The file is read-only", str(path))
    target = Path(os.path.realpath(path))
    draft = target.with_name(f".{secrets.token_hex(6)}.part")
    try:
        with draft.open("xb") as file:
            with suppress(OSError):  # there is no earlier file, or this disk has no modes
                shutil.copymode(target, draft)
            yield file
            file.flush()
            os.fsync(file.fileno())
        draft.replace(target)
    except OSError as error:
        if error.errno and error.filename in (None, str(draft)):
            raise OSError(error.errno, error.strerror, str(path)) from None
        raise
    finally:
        with suppress(OSError):
            draft.unlink()


def write_atomically(path: Path, content: bytes | str) -> None:
    with replacing(path) as file:
        file.write(content.encode() if isinstance(content, str) else content)


def is_among(path: Path, others: Iterable[Path]) -> bool:
    """Whether `path` is one of those files, under any name or link."""
    return path.exists() and any(other.exists() and path.samefile(other) for other in others)


def _is_stream(path: Path) -> bool:
    # /dev/stdout looks like a plain file when the shell has pointed it at one.
    standard = path.match("/dev/std*") or path.match("/dev/fd/*")
    return path.exists() and (standard or not (path.is_file() or path.is_dir()))


def _is_read_only(path: Path) -> bool:
    """The mode counts too, so that the superuser spares a file that was marked read-only."""
    return path.exists() and not (os.access(path, os.W_OK) and path.stat().st_mode & 0o222)
