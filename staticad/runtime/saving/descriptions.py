"""A `Description` as bytes: a line of JSON, in the spelling of saved attributes, and then its data."""

from __future__ import annotations

import json
from typing import Any

from staticad.engines.base import Description
from staticad.ir import Array, Literal, Size
from staticad.runtime.saving import limits
from staticad.runtime.saving.attributes import Decoder, Encoder

_MOST_TERMS = 200_000  # In all sizes. What they share is written out each time, which can take quadratic room.


class _Encoder(Encoder):
    terms = 0

    def __call__(self, value: Any) -> Any:
        if isinstance(value, Literal):
            raise ValueError("arrays belong in the data")
        if isinstance(value, Size):
            limits.SIZE_WEIGHT.check(value.weight)
            self.terms += value.weight
            if self.terms > _MOST_TERMS:
                raise ValueError("the sizes are too long")
        return super().__call__(value)


def packed(description: Description) -> bytes | None:
    """None if it has something that cannot be written."""
    encode = _Encoder()
    try:
        facts = encode(description.facts)
    except ValueError:
        return None
    return json.dumps([facts, sorted(encode.symbols)]).encode() + b"\n" + description.data


def unpacked(stored: bytes) -> Description | None:
    """None if it is over a limit of saved files."""
    text, _, data = stored.partition(b"\n")
    facts, symbols = json.loads(text)
    arrays: dict[str, Array] = {}
    try:
        return Description(Decoder(arrays.__getitem__, set(symbols))(facts), data)
    except ValueError:
        return None
