"""Writing files so that nothing is lost."""

import secrets
import shutil
from collections.abc import Iterable
from pathlib import Path


def write_atomically(path: Path, content: bytes | str) -> None:
    """Replace the file in one step: an interrupt or a full disk leaves the earlier one whole."""
    target = path.resolve()
    draft = target.with_name(f".{secrets.token_hex(6)}.part")
    try:
        draft.write_bytes(content.encode() if isinstance(content, str) else content)
        if target.exists():
            shutil.copymode(target, draft)
        draft.replace(target)
    except OSError as error:
        raise OSError(error.errno, error.strerror, str(path)) from None
    finally:
        draft.unlink(missing_ok=True)


def is_among(path: Path, others: Iterable[Path]) -> bool:
    """Whether `path` is one of those files, under any name or link."""
    return path.exists() and any(other.exists() and path.samefile(other) for other in others)
