"""Chunks of bytes, as blocks of whole UTF-8 lines that each end in a line feed."""

import codecs
import re
from collections.abc import Iterable, Iterator

from twostack.cli.faults import Refusal

MAX_LINE_BYTES = 10_000_000
_LINE_END = re.compile(rb"[\r\n]")


def lines(chunks: Iterable[bytes], encoding: str | None) -> Iterator[bytes]:
    # Cut before decoding, so that the encoding is not judged on half a character, and again after it, because in
    # UTF-16 the byte of a line end can be half of another character.
    after_return = False
    for block in _whole_lines(_as_utf8(_whole_lines(chunks), encoding)):
        rest = block.removeprefix(b"\n") if after_return else block
        after_return = block.endswith(b"\r")
        if b"\r" in rest:
            rest = rest.replace(b"\r\n", b"\n").replace(b"\r", b"\n")
        if rest:
            yield rest if rest.endswith(b"\n") else rest + b"\n"


def _whole_lines(chunks: Iterable[bytes]) -> Iterator[bytes]:
    partial = b""
    for chunk in chunks:
        first = _LINE_END.search(chunk)
        if len(partial) + (first.start() if first else len(chunk)) > MAX_LINE_BYTES:
            raise Refusal(f"a line is longer than the limit of {MAX_LINE_BYTES:,} bytes: give a table, a row to a line")
        if not first:
            partial += chunk
            continue
        end = max(chunk.rfind(b"\n"), chunk.rfind(b"\r")) + 1
        if (len(partial) + end) % 2 and chunk[end : end + 1] == b"\0":  # the other byte of a line end in UTF-16
            end += 1
        yield partial + chunk[:end]
        partial = chunk[end:]
    if partial:
        yield partial


def _as_utf8(blocks: Iterable[bytes], encoding: str | None) -> Iterator[bytes]:
    """ASCII reads the same in UTF-8 and cp1252, so the first block that has more decides."""
    decoder = None
    try:
        for block in blocks:
            if encoding is None and block.isascii():
                yield block
                continue
            encoding = encoding or _encoding(block)
            decoder = decoder or codecs.getincrementaldecoder(encoding)()
            yield decoder.decode(block).replace("\N{BYTE ORDER MARK}", "").encode()
        if decoder:
            yield decoder.decode(b"", final=True).encode()
    except UnicodeError as error:
        raise Refusal(f"the text is not {encoding} ({error}): name its encoding, as in --encoding cp1252") from None


def _encoding(block: bytes) -> str:
    from charset_normalizer import from_bytes

    # A table is not prose, so how plausible its letters look is no evidence: let only validity count.
    match = from_bytes(block, steps=1, chunk_size=1, cp_isolation=["utf_8", "utf_16", "cp1252"]).best()
    if match is None:
        raise Refusal("this is not text in UTF-8, UTF-16 or cp1252: name its encoding, as in --encoding shift_jis")
    return match.encoding
