"""Text files as people save them: any Unicode encoding, with or without a mark, gzipped or not."""

import codecs
import zlib

from tfinspect.model.problem import InputError

GZIP_MAGIC = b"\x1f\x8b"
MAX_UNPACKED_BYTES = 1 << 32
_MARKS = (
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF8, "utf-8-sig"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
)


def encoding_of(head: bytes) -> str:
    for mark, encoding in _MARKS:
        if head.startswith(mark):
            return encoding
    # Our text formats begin in ASCII, so without a mark UTF-16 shows as a zero in every other byte.
    if len(head) >= 4 and head[0:4:2].count(0) + head[1:4:2].count(0) == 2:
        if head[1:4:2] == b"\0\0":
            return "utf-16-le"
        if head[0:4:2] == b"\0\0":
            return "utf-16-be"
    return "utf-8"


def decode(data: bytes) -> str:
    """Text with `\\n` line ends. Bytes that the encoding doesn't allow are read as Windows would have meant them."""
    encoding = encoding_of(data)
    text = data.decode(encoding, "tfinspect-windows" if encoding.startswith("utf-8") else "replace")
    return text.replace("\r\n", "\n").replace("\r", "\n") if "\r" in text else text


def _as_windows(error: UnicodeError) -> tuple[str, int]:
    assert isinstance(error, UnicodeDecodeError)
    return bytes(error.object[error.start : error.end]).decode("cp1252", "replace"), error.end


codecs.register_error("tfinspect-windows", _as_windows)


def unpack_head(head: bytes, size: int) -> bytes:
    """The first bytes of a file's content, given the first bytes of the file."""
    if not head.startswith(GZIP_MAGIC):
        return head
    try:
        return zlib.decompressobj(31).decompress(head, size)
    except zlib.error:
        return head


def unpack(data: bytes, path: str) -> bytes:
    """The content of a file that may be gzipped; as much as there is if it was cut."""
    if not data.startswith(GZIP_MAGIC):
        return data
    parts, size = [], 0
    while data.startswith(GZIP_MAGIC):
        stream = zlib.decompressobj(31)
        try:
            parts.append(stream.decompress(data, MAX_UNPACKED_BYTES - size + 1))
        except zlib.error as error:
            raise InputError(path, f"its gzip data is damaged ({error})", "Copy or record it again.") from error
        size += len(parts[-1])
        if size > MAX_UNPACKED_BYTES:
            raise InputError(path, "it unpacks to more than 4 GiB", "Record a shorter profile or a smaller graph.")
        data = stream.unused_data
    return b"".join(parts)
