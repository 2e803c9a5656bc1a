"""Finding the result or the survey that a key refers to."""

from collections.abc import Mapping

from anndata import AnnData

from .._messages import Note, Text, emit_notes
from .containers import check_anndata
from .keys import CLASSES_KEY, PROGRAMS_KEY, SCORES_KEY, Keys
from .labels import to_indices
from .records import read_record
from .results import ClassResult, ProgramUsageResult, Result, ScoreResult, StoredSurvey
from .results.classes import load_class_result
from .results.programs import PROGRAMS_KIND, load_program_result
from .results.scores import SCORES_KIND, load_score_result
from .results.survey import SURVEY_RECORD


def has_programs(adata: AnnData, key: str) -> bool:
    """Return whether `adata.uns[key]` is the record of gene programs, fitted or projected."""
    record = adata.uns.get(key)
    return isinstance(record, Mapping) and record.get("kind") == PROGRAMS_KIND


def has_scores(adata: AnnData, key: str) -> bool:
    """Return whether `adata.uns[key]` is the record of scores."""
    record = adata.uns.get(key)
    return isinstance(record, Mapping) and record.get("kind") == SCORES_KIND


def _reject_scores(adata: AnnData, key: str) -> None:
    check_anndata(adata)
    if has_scores(adata, key):
        template = (
            "The result {key!r} holds scores, which have neither classes nor a model. Read them with `get.scores`, "
            "draw them with `pl.scores`, and test them with `tl.nmf_survival` or `tl.nmf_associate`."
        )
        raise ValueError(Text(template, key=key))


def resolve_key(adata: AnnData, key: str) -> str:
    """Return `key`, or "programs" if it is the default "nmf" and `adata` has programs but no such record."""
    check_anndata(adata)
    is_unused_default = Keys(key).record == CLASSES_KEY and key not in adata.uns
    return PROGRAMS_KEY if is_unused_default and has_programs(adata, PROGRAMS_KEY) else key


def _reject_programs(adata: AnnData, key: str) -> None:
    resolved_key = resolve_key(adata, key)
    if has_programs(adata, resolved_key):
        template = (
            "This is for classes, but the result {key!r} holds gene programs. See their stability with `get.programs`, "
            "their genes with `get.program_genes` or `pl.programs`, and their usage by cell type or patient with "
            "`pl.program_usage`. For classes, run {#nmf_cluster}."
        )
        raise ValueError(Text(template, key=resolved_key))


def read_result(adata: AnnData, key: str) -> ClassResult:
    """Return the classes under `key`, fitted or projected. Raises ValueError if it holds programs or nothing."""
    keys = Keys(key)
    _reject_scores(adata, key)
    _reject_programs(adata, key)
    return load_class_result(adata, keys)


def read_programs(adata: AnnData, key: str, allow_empty: bool = False) -> ProgramUsageResult:
    """Return the programs under `key`, fitted or projected. Raises ValueError if it holds classes or nothing."""
    keys = Keys(resolve_key(adata, key))
    _reject_scores(adata, key)
    return load_program_result(adata, keys, allow_empty)


def read_scores(adata: AnnData, key: str) -> ScoreResult:
    """Return the scores under `key`. Raises ValueError if it holds another result or nothing."""
    return load_score_result(adata, Keys(key))


def read_any_result(adata: AnnData, key: str, allow_empty: bool = False) -> Result:
    """Return the classes or the programs under `key`."""
    key = resolve_key(adata, key)
    if has_programs(adata, key) or (key == PROGRAMS_KEY and key not in adata.uns):
        return read_programs(adata, key, allow_empty)
    return read_result(adata, key)


def read_result_or_scores(adata: AnnData, key: str, allow_empty: bool = False) -> Result | ScoreResult:
    """Return the classes, the programs or the scores under `key`. The default key also finds scores that are alone."""
    key = resolve_key(adata, key)
    if key == CLASSES_KEY and key not in adata.uns and has_scores(adata, SCORES_KEY):
        key = SCORES_KEY
    if has_scores(adata, key) or (key == SCORES_KEY and key not in adata.uns):
        return read_scores(adata, key)
    return read_any_result(adata, key, allow_empty)


def read_survey(adata: AnnData, key: str) -> StoredSurvey:
    """Return the latest survey under `key`, regardless of any fit before or after it."""
    survey_key = Keys(key).rank
    check_anndata(adata)
    if survey_key not in adata.uns:
        _reject_programs(adata, key)
    record = read_record(adata, survey_key, SURVEY_RECORD)
    if survey_key not in adata.obsm or adata.obsm[survey_key].shape[1] != len(record["table"]):
        raise SURVEY_RECORD.make_incomplete_error(survey_key)
    sample_count = record.get("n_samples", adata.n_obs)
    if sample_count != adata.n_obs:
        template = "The survey was of {n:,} samples, and there are {now:,} now."
        emit_notes(Note("other_samples", template, n=sample_count, now=adata.n_obs))
    return StoredSurvey(record, to_indices(adata.obsm[survey_key]))
