"""New samples, and how their values reach the classifier."""

from dataclasses import dataclass

from .._engine.matrix import Array, Source
from .._preprocessing.batches.design import Design
from .._preprocessing.dataset import Dataset
from .._preprocessing.scale import Scale
from .._preprocessing.steps import ChunkReader


@dataclass(frozen=True)
class Query:
    """The new samples, with the options of `nmf_project`."""

    dataset: Dataset
    columns: Array
    """The dataset's column for each gene of the model."""
    design: Design
    scale: str = "auto"
    replay: bool = True
    align: bool | None = None
    min_observed_genes: float = 0
    """A sample with fewer observed genes gets no class."""


@dataclass(frozen=True)
class ClassifierInput:
    """The query's values in the columns that the classifier takes."""

    source: Source
    scale: Scale
    reference_scale: Scale
    convert: ChunkReader | None
    """Turns a chunk of `source` into values on `reference_scale`. None if only an alignment can."""
    samples: Array
    """The mask of the rows that have enough values to be classified."""
