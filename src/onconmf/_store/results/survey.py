"""A stored survey of ranks."""

from dataclasses import dataclass

import pandas as pd

from ..._engine.matrix import Array
from ..records import Record, RecordType

SURVEY_RECORD = RecordType("survey of ranks", "`tl.nmf_rank`", {"table", "best", "reason"})


@dataclass(frozen=True)
class StoredSurvey:
    """The record of a survey, and its classes at each rank."""

    record: Record
    classes: Array
    """Class indices, shape (n_samples, n_ranks), with a column for each row of `table`."""

    @property
    def table(self) -> pd.DataFrame:
        """A copy of the measures of each rank, with a Boolean column `best`."""
        table = self.record["table"].reset_index(drop=True)
        return table.assign(best=table["k"] == self.record["best"])
