"""Compressed files, known by their first bytes and unpacked as they are read."""

import bz2
import gzip
import io
import lzma
import zlib
from collections.abc import Callable, Iterator
from typing import Any

GZIP = b"\x1f\x8b"
# Three bytes of zstd can stand for 128 KiB, so a small step keeps the memory small.
ZSTD_STEP = 512


class Corrupt(Exception):
    """The compressed data stops making sense."""


DAMAGE = (Corrupt, EOFError, gzip.BadGzipFile, zlib.error, lzma.LZMAError)


def zstd_pieces(file: io.BufferedIOBase) -> Iterator[bytes]:
    """zstandard's own reader takes a file that is cut off for a whole one."""
    import zstandard

    packed = file.read(ZSTD_STEP)
    while packed:
        frame = zstandard.ZstdDecompressor().decompressobj()
        while not frame.eof:
            if not packed:
                raise EOFError
            try:
                yield frame.decompress(packed)
            except zstandard.ZstdError as error:
                raise Corrupt(error) from None
            packed = frame.unused_data or file.read(ZSTD_STEP)


class Zstd(io.RawIOBase):
    def __init__(self, file: io.BufferedIOBase) -> None:
        self.pieces = filter(None, zstd_pieces(file))
        self.piece = memoryview(b"")

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        piece = self.piece or memoryview(next(self.pieces, b""))
        count = min(len(buffer), len(piece))
        buffer[:count], self.piece = piece[:count], piece[count:]
        return count


def open_zstd(file: io.BufferedIOBase) -> io.BufferedIOBase:
    return io.BufferedReader(Zstd(file))


OPENERS: dict[bytes, Callable[[Any], io.BufferedIOBase]] = {
    GZIP: gzip.open,
    b"\xfd7zXZ\0": lzma.open,
    b"BZh": bz2.open,
    b"\x28\xb5\x2f\xfd": open_zstd,
    b"\x50\x2a\x4d\x18": open_zstd,  # pzstd starts with a skippable frame
}
OTHERS = {b"PK\3\4": "zip", b"\x04\x22\x4d\x18": "lz4", b"7z\xbc\xaf": "7z"}


def magic(file: io.BufferedReader) -> bytes | None:
    """The key of OPENERS or OTHERS that the file starts with."""
    return next(filter(file.peek(8).startswith, (*OPENERS, *OTHERS)), None)
