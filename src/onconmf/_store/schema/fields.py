"""Conversion between attributes and the plain values that h5ad files and R can hold."""

import json
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

type Record = Mapping[str, Any]


def _keep_value(value: Any) -> Any:
    return value


@dataclass(frozen=True)
class Field:
    """One stored entry, and the attribute that it fills. An `optional` entry is absent where the attribute is None."""

    stored_name: str
    attribute: str
    encode: Callable[[Any], Any] = _keep_value
    decode: Callable[[Any], Any] = _keep_value
    optional: bool = False


@dataclass(frozen=True)
class Schema[T]:
    """The stored entries of one type. `build` takes the attributes as keyword arguments."""

    build: Callable[..., T]
    fields: tuple[Field, ...]

    def encode(self, instance: T) -> dict[str, Any]:
        """Return the record of `instance`, keyed by stored name."""
        record = {}
        for field in self.fields:
            value = getattr(instance, field.attribute)
            if value is not None:
                record[field.stored_name] = field.encode(value)
        return record

    def decode(self, record: Record, **extra_attributes: Any) -> T:
        """Return the instance that `record` holds. Raises KeyError if a required entry is absent."""
        attributes = {}
        for field in self.fields:
            is_absent = field.optional and field.stored_name not in record
            attributes[field.attribute] = None if is_absent else field.decode(record[field.stored_name])
        return self.build(**attributes, **extra_attributes)


def encode_fields(instance: Any, fields: Iterable[Field]) -> dict[str, Any]:
    """Return these attributes of `instance`, keyed by stored name. Only optional fields are omitted where None."""
    record = {}
    for field in fields:
        value = getattr(instance, field.attribute)
        if value is not None or not field.optional:
            record[field.stored_name] = field.encode(value)
    return record


def make_nested_field(stored_name: str, attribute: str, schema: Schema[Any], optional: bool = False) -> Field:
    """Return a field whose value is a record of its own."""
    return Field(stored_name, attribute, schema.encode, schema.decode, optional)


def make_scalar_field(stored_name: str, attribute: str) -> Field:
    """Return a field that is read as a Python scalar, also where a file returns a NumPy one."""
    return Field(stored_name, attribute, decode=lambda value: np.asarray(value).item())


def make_json_tuple_field(stored_name: str, attribute: str) -> Field:
    """Return a field for a tuple that is stored as JSON, since an h5ad file holds no list of dicts."""
    return Field(stored_name, attribute, json.dumps, lambda text: tuple(json.loads(text)))
