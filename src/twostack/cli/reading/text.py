"""Chunks of bytes, as blocks of whole UTF-8 lines that each end in a line feed."""

import codecs
import io
from collections.abc import Iterator
from itertools import chain

from twostack.cli.faults import Refusal

MAX_LINE_BYTES = 10_000_000


def lines(chunks: Iterator[bytes], encoding: str | None) -> Iterator[bytes]:
    partial, after_return = b"", False
    for text in _decoded(chunks, encoding):
        rest = text.replace("\N{BYTE ORDER MARK}", "").removeprefix("\n" * after_return)
        after_return = text.endswith("\r")  # which ends its line at once, since a pipe may pause here
        block = partial + io.IncrementalNewlineDecoder(None, True).decode(rest, True).encode(errors="replace")
        if len(block) > MAX_LINE_BYTES and block.find(b"\n", 0, MAX_LINE_BYTES + 1) < 0:
            raise Refusal(f"a line is longer than the limit of {MAX_LINE_BYTES:,} bytes: give a table, a row to a line")
        end = block.rfind(b"\n") + 1
        partial = block[end:]
        if end:
            yield block[:end]
    if partial:
        yield partial + b"\n"


def _decoded(chunks: Iterator[bytes], encoding: str | None) -> Iterator[str]:
    """Valid UTF-8 is not put to the library, which would take a short table with a £ in it for cp1252."""
    settled = encoding is not None
    try:
        for text in codecs.iterdecode(chunks, encoding or "utf-8"):
            settled = settled or not text.isascii()
            yield text
    except UnicodeError as error:
        from charset_normalizer import from_bytes

        unread = getattr(error, "object", b"")
        if settled or not (match := from_bytes(unread, cp_isolation=["utf_16", "cp1252"]).best()):
            fix = "name its encoding, as in --encoding cp1252, cp1251 or shift_jis"
            raise Refusal(f"the text is not {encoding or 'UTF-8'} ({error}): {fix}") from None
        yield from _decoded(chain([unread], chunks), match.encoding)
