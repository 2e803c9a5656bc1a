#' Find the gene programs that recur among tumours
#'
#' Each patient's cells are fitted alone, as in [nmfPrograms()], so no batch correction is
#' needed. The programs that share more genes than chance allows, in at least three
#' patients, are the meta-programs. There may be none.
#'
#' The functions that take the result of [nmfPrograms()] take this one too.
#' `nmfPlot(x, "program_overlap")` draws the overlaps of all patients' programs.
#'
#' @section Options:
#' `...` takes the options of Python's `onconmf.tl.nmf_meta_programs`, with its defaults.
#'
#' | Option | Meaning |
#' |---|---|
#' | `gene_sets` | The sets that label the meta-programs: a GMT file, a named list, or `"hallmark"` |
#' | `n_runs` | The number of runs for each patient |
#' | `n_top_genes` | The number of variable genes that are fitted in each patient. Every gene gets a score |
#' | `mask_var` | The genes that may be fitted and compared, as in [nmfCluster()] |
#' | `min_genes`, `scale`, `keep_sex_genes`, `n_jobs` | As in [nmfPrograms()] |
#'
#' @param x The malignant cells of at least three patients, best as raw counts, in any
#'   container that [nmfPrograms()] takes. For `nmfPatientPrograms`, an object that
#'   `nmfMetaPrograms` returned.
#' @param patient The column of the sample data that names each cell's patient or tumour.
#'   Or a vector with each cell's patient, which becomes the column `patient`. Patients with
#'   fewer than 30 cells, and cells with `NA`, are left out of the search, but get a usage.
#' @inheritParams nmfPrograms
#' @return
#' * `nmfMetaPrograms`: `x` with the columns and the reduction that [nmfPrograms()] sets.
#'   A cell's usage sums to 1 with the column `programs_background`, and `programs` is `NA`
#'   if no meta-program is active in it. If none recurs, there is a warning, and `x` gets
#'   neither usage nor a reduction.
#' * `nmfPatientPrograms`: a data frame with each stable `program` of each `patient` of the
#'   fit, numbered within the patient. It has the `meta_program`, which is `NA` for a program
#'   that does not recur, the `stability` (the fraction of runs that found it), the
#'   `active_fraction` of the patient's cells, and the `top_genes` with their `label`.
#' @examplesIf nmfAvailable(quietly = TRUE)
#' isMarker <- outer(ceiling(seq_len(400) / 30), seq_len(400) %% 3, "==")
#' counts <- matrix(rpois(length(isMarker), 1 + 8 * isMarker), 400)
#' rownames(counts) <- paste0("g", 1:400)
#' x <- nmfMetaPrograms(counts, rep(c("a", "b", "c", "d"), each = 100), seed = 1)
#' nmfProgramTable(x)
#' nmfPatientPrograms(x, n = 3)
#' @export
nmfMetaPrograms <- function(x, patient, ..., assay = NULL, seed = NULL, key = "programs") {
    if (missing(patient)) .raiseError(.patientRequirement, ".")
    options <- .addSeed(.parseOptions(...), seed)
    .checkKey(key)
    x <- .asContainer(x)
    view <- .makeProgramInputView(x, assay, "nmfMetaPrograms()")
    if (.isPatientVector(patient, view)) {
        x <- .addPatientColumn(x, view, patient)
        view <- .makeView(x, view$assay)
        patient <- "patient"
    }
    .fitPrograms("meta_programs", x, view, c(.parseOptions(patient = patient), options), key)
}

#' @rdname nmfMetaPrograms
#' @param n The maximum number of top genes for each program, or `NULL` for all of its up to 50.
#' @export
nmfPatientPrograms <- function(x, n = 10, key = "programs") {
    view <- .dropGenes(.readProgramResult(x, key, producerName = "nmfMetaPrograms()"))
    .runResultTask("patient_programs", view, .parseOptions(n_genes = n))
}

.patientRequirement <- "`patient` must name a column of the sample data, or be a vector with each cell's patient"

# Return TRUE if `patient` has a label for each cell of `view`, and FALSE if it names columns. Raise an error otherwise.
.isPatientVector <- function(patient, view) {
    if (is.null(patient) || !is.atomic(patient)) .raiseError(.patientRequirement, ", not ", .formatValue(patient), ".")
    if (length(patient) == view$nSamples) {
        return(TRUE)
    }
    # Python reports an unknown column, and suggests the closest name.
    if (!.isString(patient) && !any(patient %in% names(view$samples))) {
        .raiseError(.patientRequirement, ". Its length is ", length(patient), ", for ", view$nSamples, " cells.")
    }
    FALSE
}

# Return the container `x` with `patients` as the column "patient". Raise an error if they are named in another order
# than the cells of `view`, or if that column exists with other values.
.addPatientColumn <- function(x, view, patients) {
    cellNames <- as.vector(view$sampleNames)
    if (any(names(patients) %in% cellNames) && !identical(names(patients), cellNames)) {
        .raiseError("The names of `patient` must be the column names of `x`, in the same order.")
    }
    existingColumn <- view$samples[["patient"]]
    if (is.null(existingColumn)) {
        return(.updateAnnotations(x, view$assay, list(samples = list(patient = unname(patients))), NULL, view$records))
    }
    if (!identical(as.character(existingColumn), as.character(patients))) {
        .raiseError(
            "The vector `patient` would replace the column 'patient' of the sample data. Store it in another column, ",
            "and pass that column's name."
        )
    }
    x
}
