#' Find gene programs in single cells or bulk samples
#'
#' Programs are cell types, activities that several types share, such as the cell
#' cycle, and the parts of bulk tumours. Many runs of NMF are fitted. Components that
#' do not recur are set aside, and each program is the consensus of the rest.
#'
#' [nmfEnrich()], [nmfSurvival()], [nmfAssociate()], [nmfPlot()], [nmfReport()],
#' [nmfProject()] and [writeModel()] take the result. If `x` has classes too, pass them
#' `key = "programs"`. [nmfScore()] scores the programs in any cohort, and
#' [nmfCluster()] makes classes from chosen ones. For the malignant cells of several
#' tumours, use [nmfMetaPrograms()].
#'
#' @section Options:
#' `...` takes the options of Python's `onconmf.tl.nmf_programs`, with its defaults.
#'
#' | Option | Meaning |
#' |---|---|
#' | `observations` | `"cells"` or `"samples"`. By default it is decided from the values |
#' | `gene_sets` | Your own sets to label programs with: a GMT file, or a list with names such as `"stroma: CAF"` |
#' | `n_runs` | The number of runs |
#' | `n_top_genes` | The number of variable genes that are fitted. Every gene gets a score |
#' | `min_genes` | Barcodes with fewer detected genes are left out. By default, only empty droplets are |
#' | `batch` | Columns of the sample data, such as the patient or the plate, whose effects on the genes are removed |
#' | `covariates` | Further columns whose effects are removed |
#' | `patient` | The column by which patients are counted for each program. For cells, by default `batch` |
#' | `scale` | What the values are, as in [nmfCluster()] |
#' | `keep_sex_genes` | `TRUE` lets XIST and the genes of the Y chromosome be fitted |
#' | `mask_var` | The genes among which variable ones are chosen, as in [nmfCluster()] |
#' | `n_jobs` | The number of threads. It does not change the result |
#'
#' @param x Any container of one data type that [nmfCluster()] takes, or a matrix or
#'   data frame with genes in rows. Bulk samples may be on any scale. For cells, raw
#'   counts are best. Normalised values and their logarithms serve, but not scaled ones.
#' @param k The number of programs. By default it is chosen, and `nmfInfo(x)$reason`
#'   says how.
#' @param ... Named options. See the section on options.
#' @param assay The name or number of the assay to use. By default `"nmf_prepared"`, `"counts"`, or
#'   else the first. In a Seurat object, the counts of the default assay.
#' @param key Stands for `programs` in the names of what is set, so that one
#'   object can hold several results.
#' @inheritParams nmfCluster
#' @return `x` with more columns, in a container of the same class. A bare matrix
#'   comes back as an `ExpressionSet`, still sparse if it was.
#'
#'   The sample data get `programs` (the main program, a factor counted
#'   from 1) and `programs_usage_1` to `programs_usage_k`, which sum to 1. In a
#'   `SingleCellExperiment` the usage is also `reducedDim(x, "programs")`, and in a
#'   Seurat object the reduction `"programs_usage"`, with the genes' scores as its
#'   loadings.
#'
#'   The feature data get `programs_score_1` to `programs_score_k`,
#'   `programs_expression_1` to `programs_expression_k` (the gene's fraction of the
#'   program's counts) and `programs_used`. The rest is read with [nmfProgramTable()]
#'   and [nmfInfo()].
#' @examplesIf nmfAvailable(quietly = TRUE)
#' isMarker <- outer(seq_len(200) %/% 20, seq_len(300) %% 3, "==")
#' counts <- matrix(rpois(length(isMarker), 1 + 8 * isMarker), 200)
#' rownames(counts) <- paste0("g", 1:200)
#' x <- nmfPrograms(counts, observations = "cells", n_runs = 10, seed = 1)
#' nmfProgramTable(x)
#' head(nmfUsage(x))
#' @export
nmfPrograms <- function(x, k = NULL, ..., assay = NULL, seed = NULL, key = "programs") {
    options <- c(list(n_programs = .asOptionValue(k, "k")), .addSeed(.parseOptions(...), seed))
    .checkKey(key)
    x <- .asContainer(x)
    .fitPrograms("programs", x, .makeProgramInputView(x, assay, "nmfPrograms()"), options, key)
}

# Return the view of the assay of the container `x` to which programs are fitted. Errors name `callerName`.
.makeProgramInputView <- function(x, assay, callerName) {
    view <- .makeView(x, assay, c(.preparedAssay, "counts"))
    .checkSingleModality(view, callerName)
    view
}

# Return the container `x` with the programs that the Python task `task` fits to `view`.
.fitPrograms <- function(task, x, view, options, key) {
    fields <- .runTask(task, list(x = .makePythonData(view, options), key = key, options = options))
    .storeResult(x, view, fields, key)
}

#' Tables of gene programs
#'
#' Samples, cells and patients are counted among those that are in `x` now. [nmfUsage()] and
#' [nmfLoadings()] give the usage and the genes' scores as matrices.
#'
#' @param x An object that [nmfPrograms()] or [nmfMetaPrograms()] returned.
#'   `nmfProgramTable` also takes its projection.
#' @param n The number of genes for each program, or `NULL` for all.
#' @inheritParams accessors
#' @return
#' * `nmfProgramTable`: a data frame with each `program`, its `stability` (the
#'   fraction of runs that found it), whether it is `stable`, the `n_samples` or
#'   `n_cells` in which it is active, its `mean_usage`, `n_patients`, `top_genes` and
#'   `label`, and its `compartment`: `"stroma"`, `"immune"`, `"normal tissue"`,
#'   `"technical"` or `"tumour"`. The last two columns are `""` where they are unknown.
#'   For meta-programs, `n_patients` and `patients` are those that had each in the fit,
#'   and the table has no rows if none recurs.
#' * `nmfProgramGenes`: a data frame with the best genes of each `program` first: `rank`,
#'   `gene`, `row` (in `x`), `symbol` (where known), `score` (by how many standard
#'   deviations the gene is above its mean, in a cell or sample that uses the program
#'   alone) and `expression` (its fraction of the program's counts). For meta-programs,
#'   `score` measures how closely the gene follows the program within its patients.
#' @examplesIf nmfAvailable(quietly = TRUE)
#' isMarker <- outer(seq_len(200) %/% 20, seq_len(300) %% 3, "==")
#' counts <- matrix(rpois(length(isMarker), 1 + 8 * isMarker), 200)
#' rownames(counts) <- paste0("g", 1:200)
#' nmfProgramGenes(nmfPrograms(counts, 3, observations = "cells", n_runs = 10, seed = 1), n = 3)
#' @export
nmfProgramTable <- function(x, key = "programs") {
    .getResultTable(.readProgramResult(x, key), "programs", include = c("samples", "genes"))
}

#' @rdname nmfProgramTable
#' @export
nmfProgramGenes <- function(x, n = 50, key = "programs") {
    view <- .readProgramResult(x, key)
    .checkNotProjection(view)
    .runResultTask("program_genes", view, .parseOptions(n_genes = n), include = "genes")
}
