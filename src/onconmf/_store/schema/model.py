"""The stored format of the model, under `uns[key]["model"]`."""

import json
from collections.abc import Mapping
from typing import Any

from ..._classify import Model
from .audit import AUDIT_SCHEMA
from .batches import CORRECTION_SCHEMA
from .classifier import decode_classifier, encode_classifier
from .fields import Field, Record, Schema, make_nested_field
from .preprocessor import PREPROCESSOR_SCHEMA


def _encode_solver_options(options: Mapping[str, float]) -> str:
    return json.dumps(dict(options), default=float)


_MODEL_SCHEMA = Schema(
    Model,
    (
        Field("gene_names", "gene_names"),
        Field("parts", "parts"),
        Field("offset", "offset", optional=True),
        Field("mean_usage", "mean_usage"),
        Field("class_usage", "class_usage"),
        Field("solver", "solver"),
        Field("solver_options", "solver_options", _encode_solver_options, json.loads),
        make_nested_field("correction", "correction", CORRECTION_SCHEMA, optional=True),
        make_nested_field("audit", "audit", AUDIT_SCHEMA, optional=True),
        Field("has_background", "has_background", decode=bool, optional=True),
    ),
)


def encode_model(model: Model) -> dict[str, Any]:
    """Return the entries of a result's record that hold `model`."""
    stored_model = _MODEL_SCHEMA.encode(model)
    if model.classifier is not None:
        stored_model |= encode_classifier(model.classifier)
    record: dict[str, Any] = {
        "preparation": PREPROCESSOR_SCHEMA.encode(model.preprocessor),
        "model": stored_model,
    }
    if model.mixing is not None:
        record["mixing"] = model.mixing
    if model.evidence is not None:
        record["evidence"] = model.evidence
    return record


def decode_model(record: Record) -> Model:
    """Return the model in a result's record. Raises KeyError if a part of it is absent."""
    return _MODEL_SCHEMA.decode(
        record["model"],
        preprocessor=PREPROCESSOR_SCHEMA.decode(record["preparation"]),
        mixing=record.get("mixing"),
        evidence=record.get("evidence"),
        classifier=None if record.get("kind") == "programs" else decode_classifier(record["model"]),
    )
