"""The stored format: each stored name beside the attribute that it holds.

The stored names are part of the released formats. Attributes can be renamed freely, but a change of a stored name or
of its meaning needs a new format and a migration. An optional entry can be added without one.
"""

from .model import decode_model, encode_model

__all__ = ["decode_model", "encode_model"]
