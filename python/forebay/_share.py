"""Sharing a block with other processes of the same user, with no copy."""

from __future__ import annotations

from . import _core
from ._arguments import unsigned
from ._device import Buffer, Stream


def _address(block: Buffer | int) -> int:
    return block.address if isinstance(block, Buffer) else unsigned(block, "an address")


def export_block(block: Buffer | int) -> bytes:
    """The ticket of a buffer, or of the block that starts at an address. Its 128 bytes hold a secret.

    It is good until the block is freed, and a free takes effect once every importer has let go or died. It
    waits for no work: synchronise before the other process is to see what was written.
    """
    return _core.export_block(_address(block))


def revoke_ticket(block: Buffer | int) -> None:
    """Makes a block's ticket stale, if it has one. Importers keep what they have."""
    _core.revoke_ticket(_address(block))


def import_buffer(ticket: bytes | bytearray | memoryview) -> Buffer:
    """The exporter's very memory, on the same device, until the buffer and its views have gone."""
    if not isinstance(ticket, bytes | bytearray | memoryview):
        raise TypeError(f"a ticket is the bytes that export_block gave, not {type(ticket).__name__}")
    native = _core.import_buffer(bytes(ticket))
    return Buffer(native, Stream._of(native.stream()))
