"""The stored format of batch and covariate effects, under `uns[key]["model"]["correction"]`."""

from ..._preprocessing.batches.correction import BatchCorrection
from .fields import Field, Schema, make_json_tuple_field

CORRECTION_SCHEMA = Schema(
    BatchCorrection,
    (
        make_json_tuple_field("labels", "labels"),
        make_json_tuple_field("terms", "terms"),
        Field("centres", "centres"),
        Field("effects", "effects"),
        Field("levels", "levels"),
        Field("pseudocount", "pseudocount"),
    ),
)
