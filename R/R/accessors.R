.maxConsensusSamples <- 15000

# Return the current class names, in the order of the components. Python is called only if they may have been renamed.
.getClassNames <- function(view) {
    storedNames <- as.vector(view$record$uns$class_names)
    currentLabels <- as.character(view$samples[[view$key]])
    fitted <- tryCatch(.getSampleMatrices(view)[[paste0(view$key, "_fitted")]], onconmf_error = function(error) NULL)
    if (is.null(fitted)) {
        isUnchanged <- currentLabels %in% c(storedNames, NA)
    } else {
        # The second column is the 0-based class index, or -1 for a sample without a class.
        fittedLabels <- c(NA, storedNames)[fitted[, 2] + 2]
        isUnchanged <- currentLabels == fittedLabels
    }
    if (all(isUnchanged, na.rm = TRUE)) {
        return(storedNames)
    }
    .runTask("class_names", list(x = .makePythonData(view, include = NULL), key = view$key))
}

#' Accessors for a result
#'
#' Class `i` is column `i` of both the usage and the loadings. Usage, loadings
#' and consensus follow any subsetting of `x`. If you rename the levels of
#' `x$nmf`, the columns take those names.
#'
#' All but `nmfConsensus` also read gene programs. A sample's class is then its main
#' program, and the loadings are the genes' scores.
#'
#' @param x An object that [nmfCluster()], [nmfPrograms()] or [nmfMetaPrograms()]
#'   returned. `nmfClasses`, `nmfUsage` and `nmfInfo` also take one from [nmfProject()], and
#'   `nmfInfo` one from [nmfScore()].
#' @param key The name under which the result was stored. Where there are only
#'   programs, `"nmf"` stands for `"programs"`.
#' @return
#' * `nmfClasses`: a data frame with each `sample`, its `cluster`, the confidence
#'   of that assignment, and its usage.
#' * `nmfUsage`: a matrix of samples by components.
#' * `nmfLoadings`: a matrix of genes by components, zero for genes that were
#'   left out. For several data types, a list of such matrices.
#' * `nmfConsensus`: a matrix of samples by samples, with the fraction of runs that
#'   put each pair together. It is `NA` for samples without a class, and is
#'   refused above 15,000 samples.
#' * `nmfInfo`: a list with the options (`params`), the grade of the
#'   classes (`evidence`), quality measures (`metrics`),
#'   the final state of each run (`runs`), the processing of the data
#'   (`notes`) and the `assay`. Where k was chosen, `survey` is what [nmfRank()]
#'   gives. A projection has `overlap`. Programs have the `reason` for their number, a
#'   `survey` of the numbers tried, and in `patients` each patient's fraction of active cells.
#'   Meta-programs have no `survey`. Their `has_program` says which patients had each, and
#'   `left_out` names the patients with too few cells.
#' @examplesIf nmfAvailable(quietly = TRUE)
#' data(esGolub, package = "NMF")
#' x <- nmfCluster(esGolub[1:500, ], k = 2, seed = 1)
#' head(nmfClasses(x))
#' head(nmfUsage(x))
#' head(nmfLoadings(x))
#' nmfConsensus(x)[1:3, 36:38]
#' nmfInfo(x)$metrics$cophenetic
#' @name accessors
NULL

#' @rdname accessors
#' @export
nmfClasses <- function(x, key = "nmf") .getResultTable(.readResult(x, key), "classes")

#' @rdname accessors
#' @export
nmfUsage <- function(x, key = "nmf") {
    view <- .readResult(x, key)
    structure(.getUsageMatrix(view), dimnames = list(view$sampleNames, .getClassNames(view)))
}

#' @rdname accessors
#' @export
nmfLoadings <- function(x, key = "nmf") {
    view <- .readResult(x, key)
    .checkNotProjection(view)
    classNames <- .getClassNames(view)
    getLoadings <- function(modality) {
        loadings <- .getColumnMatrix(modality, "genes", modality$record$varm[[modality$key]])
        structure(loadings, dimnames = list(modality$geneNames, classNames))
    }
    if (.isMultimodal(view)) lapply(view$modalities, getLoadings) else getLoadings(view)
}

#' @rdname accessors
#' @export
nmfConsensus <- function(x, key = "nmf") {
    view <- .readClassResult(x, key)
    .checkNotProjection(view)
    if (view$nSamples > .maxConsensusSamples) {
        gigabytes <- round(8e-9 * view$nSamples^2, 1)
        .raiseError(
            "A consensus matrix of ", view$nSamples, " samples would take ", gigabytes, " GB. ",
            "Take at most ", .maxConsensusSamples, " of them first, as in x[, 1:1000]."
        )
    }
    runClasses <- .getSampleMatrices(view, includeRuns = TRUE)[[paste0(key, "_runs")]]
    if (is.null(runClasses)) {
        .raiseError("The result '", key, "' comes from one run or has one class, and so has no consensus.")
    }
    consensus <- .runTask("consensus", list(runs = runClasses))
    isUnclassified <- runClasses[, 1] < 0
    consensus[isUnclassified, ] <- NA
    consensus[, isUnclassified] <- NA
    dimnames(consensus) <- list(view$sampleNames, view$sampleNames)
    consensus
}

# Return `value` without the attribute `numpy`, which records Python's dtype, at any depth.
.dropDtypeAttributes <- function(value) {
    if (is.list(value)) {
        value[] <- lapply(value, .dropDtypeAttributes)
    } else {
        attr(value, "numpy") <- NULL
    }
    value
}

#' @rdname accessors
#' @export
nmfInfo <- function(x, key = "nmf") {
    record <- .readResult(x, key, allowScores = TRUE)$record
    internalFields <- c(
        "model", "messages", "class_names", "id", "survey", "programs", "programs_id", "patient_programs",
        "patient_program_genes"
    )
    info <- .dropDtypeAttributes(record$uns[!names(record$uns) %in% internalFields])
    if (!is.null(info$best_run)) info$best_run <- info$best_run + 1L
    if (!is.null(info$mixing)) info$mixing <- t(info$mixing)
    info$notes <- strsplit(info$notes, "\n", fixed = TRUE)[[1]]
    info$assay <- record$assay
    info$survey <- record$survey
    if (.isProgramRecord(record)) {
        if (identical(info[["observations"]], "samples")) names(info)[names(info) == "n_cells"] <- "n_samples"
        info$survey <- .dropDtypeAttributes(record$uns[["survey"]])
        for (name in intersect(c("top_genes", "patients", "has_program"), names(info))) {
            names(info[[name]]) <- as.vector(record$uns$class_names)
        }
    }
    info
}
