"""`nmf_programs`: gene programs of single cells or bulk samples, by consensus NMF."""

from typing import Any

from anndata import AnnData

from .._checks import as_seed, check_choice
from .._engine.options import Options
from .._engine.workers import limit_blas_threads
from .._input import read_dataset
from .._messages import Note, Text, emit_notes
from .._preprocessing.options import PreprocessingOptions
from .._programs.observations import ObservationConfig, detect_observations
from .._store.programs import build_patient_entries
from ._bulk_programs import fit_bulk_programs
from ._cell_programs import fit_cell_programs
from ._design import Columns, parse_column_names
from ._fitting import FitRequest, make_fit_request
from ._program_fit import ProgramOptions, explain_range_error, read_patients, store_program_fit
from ._program_labels import LabelStage
from ._program_notes import describe_program_count, make_fit_notes, report_single_patient_programs


def _resolve_observations(
    request: FitRequest, observations: str, min_genes: int | None
) -> tuple[str, list[Note]]:
    """Return "cells" or "samples", and a note if that was detected from the values."""
    check_choice("observations", observations, ["auto", "cells", "samples"])
    if observations == "samples" and min_genes is not None:
        raise ValueError(
            Text("{@min_genes} filters cells, so it cannot be used with {@observations='samples'}.")
        )
    if observations != "auto":
        return observations, []
    if min_genes is not None:
        return "cells", []
    dataset = read_dataset(request.adata, request.layer, None, request.n_threads, request.client)
    if detect_observations(dataset, ObservationConfig()) == "cells":
        return "cells", []
    template = "The values look like those of bulk samples. If they are of single cells, pass {@observations='cells'}."
    return "samples", [Note("observations", template)]


def nmf_programs(
    adata: AnnData,
    n_programs: int | None = None,
    *,
    observations: str = "auto",
    n_runs: int | None = None,
    n_top_genes: int = 2000,
    min_genes: int | None = None,
    batch: Columns = None,
    covariates: Columns = None,
    patient: str | None = None,
    scale: str = "auto",
    layer: str | None = None,
    mask_var: Any = "auto",
    keep_sex_genes: bool = False,
    gene_sets: Any = None,
    rng: Any = 0,
    n_jobs: int | None = None,
    client: Any = None,
    key_added: str = "programs",
    copy: bool = False,
) -> AnnData | None:
    """Find gene programs: cell types, activities such as the cell cycle, and the parts of bulk tumours.

    Many runs of NMF are fitted. Components that do not recur are discarded, and each program is the consensus of
    the others.

    Parameters
    ----------
    adata
        Cells or bulk samples in rows. Cells should have raw counts; normalised values and their logarithms also serve,
        but not scaled ones. Bulk samples can be on any scale that `nmf_cluster` takes.
    n_programs
        The number of programs. By default, the largest that is above the noise and at which every program recurs.
    observations
        What the rows are: `"cells"` or bulk `"samples"`. By default, they are cells if they have few molecules or many
        dropouts.
    n_runs
        The number of runs. By default, 100 for cells and 40 for samples.
    n_top_genes
        The number of variable genes that are fitted. Every gene gets a score.
    min_genes
        Barcodes with fewer detected genes are left out, and get no usage. By default, only the empty droplets of an
        unfiltered matrix are. 0 keeps all.
    batch
        A column of `adata.obs`, or several, such as the patient. Its effects on the genes are removed, but not the
        differences that come from its mix of cells. `adata.X` stays as it is.
    covariates
        Columns of `adata.obs` whose effects are removed.
    patient
        A column of `adata.obs`, for counting the patients in whom each program is active. For cells, `batch` by
        default.
    scale
        The scale of the values, as in `nmf_cluster`.
    layer
        The layer to use in place of `adata.X`.
    mask_var
        The genes among which variable ones are chosen: a column of `adata.var`, a Boolean array, or None for all.
        `"auto"` is `var["highly_variable"]` where that exists.
    keep_sex_genes
        Whether XIST and the genes of the Y chromosome may be fitted. They get scores either way.
    gene_sets
        The sets that label the programs, in place of the bundled marker lists: a GMT file, a dict of gene lists, or
        `"hallmark"`. A name such as `"stroma: CAF"` also gives the compartment.
    rng
        A seed or a NumPy generator. The same seed gives the same result for any `n_jobs`.
    n_jobs
        The number of threads. By default, the cores that the process may use.
    client
        A `distributed.Client`, over whose workers the chunks of a Dask array and the runs are distributed.
    key_added
        Replaces `programs` in the names of the fields that are set.
    copy
        Return a changed copy, and leave `adata` as it is.

    Returns
    -------
    None, or the copy if `copy`. Sets `obsm["X_programs"]` (usage, which sums to 1 for each row), the same in
    `obs["programs_0"]` and so on, `obs["programs"]` (each row's main program), `varm["programs"]` (each gene's
    score), `varm["programs_expression"]` (its fraction of the program's counts), `var["programs_used"]` and
    `uns["programs"]`, which `get.programs` reads.
    """
    request = make_fit_request(
        adata,
        Options(rng=as_seed(rng)),
        PreprocessingOptions(scale, method="ensemble"),
        layer=layer,
        mask_var=None,
        n_jobs=n_jobs,
        client=client,
        key_added=key_added,
        copy=copy,
        batch=batch,
        covariates=covariates,
        keep_sex_genes=keep_sex_genes,
    )
    options = ProgramOptions.from_arguments(adata, n_programs, n_runs, n_top_genes, min_genes, mask_var)
    observations, detection_notes = _resolve_observations(request, observations, options.min_genes)
    is_bulk = observations == "samples"
    member = "sample" if is_bulk else "cell"
    # A batch of cells is usually a patient. A batch of bulk samples is a study or a plate.
    patient_columns = parse_column_names("patient", patient) or ([] if is_bulk else request.batch)
    patients = read_patients(request, patient_columns)
    label_stage = LabelStage.from_option(gene_sets, adata.var)
    emit_notes(*detection_notes, *label_stage.input_notes)

    fit_programs = fit_bulk_programs if is_bulk else fit_cell_programs
    with explain_range_error(), limit_blas_threads():
        fit = fit_programs(request, options, patients)
    estimator = fit.estimator

    patient_entries: dict[str, Any] = {}
    if patients is not None:
        patient_entries = build_patient_entries(estimator.is_active, patients.iloc[fit.rows], member)
    reason = describe_program_count(estimator, options.n_programs, member, bool(request.batch))
    program_labels = label_stage.label_programs(estimator)
    result_notes = [
        *fit.notes,
        reason,
        *make_fit_notes(estimator, adata.obs_names[fit.rows], member),
        *(
            label_stage.describe_compartments(program_labels)
            if is_bulk
            else report_single_patient_programs(patient_entries)
        ),
    ]
    emit_notes(*result_notes)

    return store_program_fit(
        request,
        options,
        fit,
        observations,
        patient_columns,
        label_stage,
        program_labels,
        [*detection_notes, *label_stage.input_notes, *fit.input_notes, *result_notes],
        reason=str(reason),
        **patient_entries,
    )
