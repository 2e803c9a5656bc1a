"""Records of what each stage of a fit did. The methods paragraph is written from them."""

import json
from collections.abc import Iterable, Mapping
from dataclasses import asdict, dataclass
from typing import Any


@dataclass(frozen=True)
class StageRecord:
    """A stage's `name`, and the settings and fitted values that a reader needs to repeat it."""

    name: str
    parameters: Mapping[str, Any]


def _convert_numpy_value(value: Any) -> Any:
    return value.tolist()


def encode_stages(stages: Iterable[StageRecord]) -> str:
    """Return the records as JSON text, which h5ad files and R can hold."""
    return json.dumps([asdict(stage) for stage in stages], default=_convert_numpy_value)


def decode_stages(text: str) -> tuple[StageRecord, ...]:
    """Return the records that `encode_stages` wrote."""
    return tuple(StageRecord(**stage) for stage in json.loads(text))


def encode_configs(*configs: Any) -> str:
    """Return frozen configuration dataclasses as JSON text, keyed by class name."""
    return json.dumps({type(config).__name__: asdict(config) for config in configs})
