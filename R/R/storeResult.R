# Storage of a result in a container. Per-sample and per-gene values become annotation columns, so that they follow
# subsetting. A record lists those columns, and holds Python's other fields unchanged:
#
#   columns       the names of all the result's columns, as a list of `samples` and `genes`
#   obs, var      the names of the columns that are also columns of the AnnData
#   usage, varm   the names of the columns that form its usage matrix or its scores, and its gene matrices
#   obsm          its sample matrices, in the sample order of the fit
#   uns           Python's record, including the model
#   assay         the name of the fitted assay
#   survey        the rank survey, if any
#   types         for a MultiAssayExperiment, the result of each modality

# Return the columns of `matrix` as a list, named `prefix`_1, `prefix`_2 and so on.
.splitMatrixColumns <- function(matrix, prefix) {
    columns <- lapply(seq_len(ncol(matrix)), function(index) matrix[, index])
    structure(columns, names = paste0(prefix, "_", seq_along(columns), recycle0 = TRUE))
}

# Return the name of the usage matrix in `obsm`.
.getUsageKey <- function(key) paste0("X_", key)

.isProgramRecord <- function(record) identical(record[["uns"]][["kind"]], "programs")

.isMetaProgramRecord <- function(record) isTRUE(record[["uns"]][["recurrent"]])

.isScoreRecord <- function(record) identical(record[["uns"]][["kind"]], "scores")

.isClassRecord <- function(record) !.isProgramRecord(record) && !.isScoreRecord(record)

# Return the usage or the scores in `fields` as a list of columns. Scores are named after their programs, with names
# that a formula accepts.
.splitUsageColumns <- function(fields, key) {
    columns <- .splitMatrixColumns(fields$obsm[[.getUsageKey(key)]], paste0(key, "_usage"))
    if (.isScoreRecord(list(uns = fields$record))) {
        names(columns) <- make.names(paste0(key, "_", c("index", fields$record$class_names)), unique = TRUE)[-1]
    }
    columns
}

# Return the `fields` that Python exported as a list of `samples` and `genes`, the new columns, and their `record`.
.convertResultFields <- function(fields, key, assay) {
    hasPrograms <- .isProgramRecord(list(uns = fields$record))
    usageColumns <- .splitUsageColumns(fields, key)
    loadingPrefix <- paste0(key, if (hasPrograms) "_score" else "_loading")
    varmPrefixes <- replace(names(fields$varm), names(fields$varm) == key, loadingPrefix)
    varmColumns <- Map(.splitMatrixColumns, fields$varm, varmPrefixes)
    obsColumns <- as.list(fields$obs)
    # A single run has only the class column, which the usage determines. Other results need each sample's row in obsm.
    isSingleRun <- .isClassRecord(list(uns = fields$record)) && length(obsColumns) == 1
    if (!isSingleRun) obsColumns[[paste0(key, "_index")]] <- seq_len(nrow(fields$obsm[[.getUsageKey(key)]]))
    columns <- list(
        samples = c(obsColumns, usageColumns),
        genes = c(do.call(c, unname(varmColumns)), as.list(fields$var))
    )
    record <- list(
        columns = lapply(columns, names),
        obs = names(fields$obs),
        var = names(fields$var),
        usage = names(usageColumns),
        varm = lapply(varmColumns, names),
        obsm = fields$obsm,
        uns = fields$record,
        assay = assay,
        survey = fields$survey
    )
    c(columns, list(record = structure(record, class = "onconmf_record")))
}

# Raise an error if any of `columnNames`, which depend on the programs' names, is a column that the user or another
# result has in `view`.
.checkScoreColumns <- function(columnNames, view, previousRecord) {
    existingNames <- intersect(columnNames, setdiff(names(view$samples), previousRecord$columns$samples))
    if (length(existingNames)) {
        .raiseError(
            "The scores would replace the columns ", .formatNames(utils::head(existingNames, 8)),
            " of the sample data. Remove them, or pass another `key`."
        )
    }
}

# Return the container `x` with the result in `fields` stored under `key`, replacing any previous result of that key.
.storeResult <- function(x, view, fields, key) {
    result <- .convertResultFields(fields, key, view$assay)
    if (.isMultimodal(view)) {
        result$record$types <- Map(
            .convertModalityFields, view$modalities, fields$mod,
            MoreArgs = list(jointView = view, key = key)
        )
        result$samples <- lapply(result$samples, `[`, view$patientIndices)
    }
    previousRecord <- view$records[[key]]
    if (.isScoreRecord(result$record)) .checkScoreColumns(names(result$samples), view, previousRecord)
    records <- as.list(view$records)
    records[[key]] <- result$record
    x <- .updateAnnotations(x, view$assay, result, previousRecord$columns, records)

    # Only programs have a reduction, so classes, or a fit without meta-programs, remove that of the previous result.
    setReduction <- .getAdapter(x)$setReduction
    hasPrograms <- .isProgramRecord(result$record)
    if (is.null(setReduction) || !(hasPrograms || .isProgramRecord(previousRecord))) {
        return(x)
    }
    usage <- if (hasPrograms && length(result$record$usage)) fields$obsm[[.getUsageKey(key)]]
    setReduction(x, view$assay, key, usage, fields$varm[[key]])
}

#' @export
print.onconmf_record <- function(x, ...) {
    description <- if (.isScoreRecord(x)) {
        "the scores of %d programs: see nmfScores()"
    } else if (.isMetaProgramRecord(x)) {
        "%d meta-programs: see nmfProgramTable()"
    } else if (.isProgramRecord(x)) {
        paste0("%d programs of ", c(x$uns[["observations"]], "cells")[1], ": see nmfProgramTable()")
    } else {
        "k = %d: see nmfInfo()"
    }
    cat("<onconmf result with ", sprintf(description, length(x$usage)), ">\n", sep = "")
    invisible(x)
}
