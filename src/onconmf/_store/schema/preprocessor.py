"""The stored format of the fitted preprocessor, under `uns[key]["preparation"]`."""

from ..._preprocessing.preprocessor import Preprocessor
from ..._preprocessing.scale import Scale
from .fields import Field, Schema, make_json_tuple_field, make_nested_field, make_scalar_field

SCALE_SCHEMA = Schema(
    Scale,
    (
        make_scalar_field("name", "name"),
        make_scalar_field("grounds", "detection_source"),
        make_scalar_field("top", "top"),
        make_scalar_field("base", "base"),
        make_scalar_field("plus_one", "plus_one"),
    ),
)

PREPROCESSOR_SCHEMA = Schema(
    Preprocessor,
    (
        make_nested_field("scale", "scale_", SCALE_SCHEMA),
        make_json_tuple_field("earlier_steps", "earlier_steps_"),
        make_json_tuple_field("steps", "steps_"),
        Field("negatives", "negatives_"),
        Field("genes", "genes_"),
        Field("gene_weights", "gene_weights_"),
        Field("gene_levels", "gene_levels_"),
        Field("unit", "unit_"),
        Field("highest", "highest_"),
        Field("negative_share", "negative_fraction_"),
    ),
)
