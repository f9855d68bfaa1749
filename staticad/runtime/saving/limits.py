"""How large and how deep a file may be. `docs/saving.md` lists these; a later release may only raise them."""

from typing import NamedTuple


class Limit(NamedTuple):
    most: int
    of: str

    def check(self, amount: int) -> None:
        if amount > self.most:
            raise ValueError(f"it is over the limit of {self.most:,} {self.of}")


MANIFEST = Limit(2**27, "bytes of manifest")
VALUES = Limit(1_000_000, "nodes and results in a program")
PARTS = Limit(100_000, "parts into which one op cuts an array")
AXES = Limit(32, "axes of a value")
ELEMENTS = Limit(2**48, "elements of a value")
BLOCK_DEPTH = Limit(32, "nested blocks")
DEPTH = Limit(128, "levels of nesting in a dict or an attribute")
ITEMS = Limit(128, "items in an op's list of axes, lengths or indices")
INTEGER_BITS = Limit(1024, "bits of an integer")
SIZE_WEIGHT = Limit(2_000, "terms and factors in a symbolic size")
