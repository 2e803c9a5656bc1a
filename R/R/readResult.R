# Reading of a stored result from a container, which may have been subset since. storeResult.R describes the layout.

# Return `key`. If it is the default "nmf" and `records` lack it, return "programs" or else "scores", if they have it.
.resolveKey <- function(records, key) {
    if (key != "nmf" || !is.null(records[[key]])) {
        return(key)
    }
    isPresent <- c(programs = .isProgramRecord(records[["programs"]]), scores = .isScoreRecord(records[["scores"]]))
    c(names(which(isPresent)), key)[1]
}

# Return a view of `x` with the `key` and `record` of one result, and `isAssayMissing`. `assay` defaults to the fitted
# assay. If there is no result, the error names `argumentName` and the functions `producerNames`. Scores are an
# error without `allowScores`.
.readResult <- function(x, key, assay = NULL, argumentName = "x", producerNames = "nmfCluster() or nmfPrograms()",
                        allowScores = FALSE) {
    .checkKey(key)
    adapter <- .getAdapter(x)
    records <- if (!is.null(adapter)) adapter$getRecords(x)
    key <- .resolveKey(records, key)
    if (is.null(records[[key]])) {
        hint <- if (length(records)) {
            paste0("Its keys are ", .formatNames(names(records)), ".")
        } else {
            paste("Pass the object that", producerNames, "returned.")
        }
        .raiseError("`", argumentName, "` has no NMF result under the key '", key, "'. ", hint)
    }
    if (!allowScores && .isScoreRecord(records[[key]])) {
        .raiseError(
            "The result '", key, "' holds scores, which have neither classes nor a model. Read them with nmfScores(), ",
            "and test them with nmfSurvival() or nmfAssociate()."
        )
    }
    view <- c(.makeView(x, assay, records[[key]]$assay, verbose = FALSE), list(key = key))
    view$record <- .migrateRecord(records[[key]], view)
    if (.isMultimodal(view)) {
        view <- .attachModalityResults(view, key, assay)
        view$isAssayMissing <- any(vapply(view$modalities, `[[`, NA, "isAssayMissing"))
    } else {
        view$isAssayMissing <- is.null(assay) && !identical(view$assay, view$record$assay)
    }
    view
}

# Return the view from .readResult(), or raise an error if the result holds gene programs.
.readClassResult <- function(x, key, assay = NULL) {
    view <- .readResult(x, key, assay, producerNames = "nmfCluster()")
    if (.isProgramRecord(view$record)) {
        .raiseError(
            "This function needs classes, but the result '", view$key, "' holds gene programs. See nmfProgramTable() ",
            "and nmfProgramGenes(). For classes, run nmfCluster()."
        )
    }
    view
}

# Return the view from .readResult(), or raise an error if the result holds classes.
.readProgramResult <- function(x, key, argumentName = "x", producerName = "nmfPrograms()") {
    view <- .readResult(x, key, argumentName = argumentName, producerNames = producerName)
    if (!.isProgramRecord(view$record)) {
        .raiseError("The result '", key, "' holds classes, not programs. Run ", producerName, ".")
    }
    view
}

# Return the view of the programs that the container of `view` holds under `key`, or NULL if there are none.
.getProgramView <- function(view, key) {
    record <- if (.isString(key) && !.isMultimodal(view)) view$records[[key]]
    if (.isProgramRecord(record)) replace(view, c("key", "record"), list(key, record))
}

# Return the result's columns `columnNames` as a list. `axis` is "samples" or "genes".
.getColumns <- function(view, axis, columnNames) {
    producerName <- if (.isScoreRecord(view$record)) "nmfScore()" else "nmfCluster()"
    if (.isProgramRecord(view$record)) producerName <- "nmfPrograms()"
    if (.isMetaProgramRecord(view$record)) producerName <- "nmfMetaPrograms()"
    for (name in setdiff(columnNames, names(view[[axis]]))) {
        .raiseError(
            "The column '", name, "' of the result was removed or renamed. Restore it, or run ", producerName, " again."
        )
    }
    view[[axis]][columnNames]
}

# Return the columns from .getColumns() as a matrix without dimnames. A fit without meta-programs has no columns.
.getColumnMatrix <- function(view, axis, columnNames) {
    if (!length(columnNames)) {
        return(matrix(0, if (axis == "samples") view$nSamples else view$nGenes, 0))
    }
    unname(do.call(cbind, .getColumns(view, axis, columnNames)))
}

# Return the usage of the current samples, as a matrix of samples by components.
.getUsageMatrix <- function(view) .getColumnMatrix(view, "samples", view$record$usage)

.isProjection <- function(view) view$record$uns$kind == "projection" || !is.null(view$record$uns[["overlap"]])

.checkNotProjection <- function(view) {
    if (.isProjection(view)) {
        missingFields <- if (.isProgramRecord(view$record)) "genes" else "loadings and consensus"
        .raiseError("The result '", view$key, "' is a projection. Its ", missingFields, " are in the reference.")
    }
}

# Return one string per row of `matrix`, with the exact values in hexadecimal notation.
.formatRowKeys <- function(matrix) {
    hexColumns <- lapply(seq_len(ncol(matrix)), function(index) sprintf("%a", matrix[, index]))
    do.call(paste, hexColumns)
}

# Return the row of `fittedUsage` that equals each row of `usage`, for results without an index column. For a consensus
# from version 0.1.0, this is unambiguous only if samples with equal usage have equal rows in `runClasses`.
.matchSamplesByUsage <- function(usage, fittedUsage, runClasses) {
    if (identical(usage, fittedUsage)) {
        return(seq_len(nrow(usage)))
    }
    currentKeys <- .formatRowKeys(usage)
    fittedKeys <- .formatRowKeys(fittedUsage)
    if (!is.null(runClasses)) {
        firstMatches <- match(fittedKeys, fittedKeys)
        isAmbiguous <- rowSums(runClasses != runClasses[firstMatches, , drop = FALSE]) > 0
        if (any(currentKeys %in% fittedKeys[isAmbiguous])) {
            .raiseError(
                "This result is from onconmf 0.1.0, which cannot tell these samples apart in a subset. ",
                "Take the consensus of the whole object first, or run nmfCluster() again."
            )
        }
    }
    match(currentKeys, fittedKeys)
}

.hasEqualValues <- function(first, second) all(is.na(first) == is.na(second)) && all(first == second, na.rm = TRUE)

# Return the index in the fit of each current sample. Unlike names and positions, the index column survives subsetting
# and renaming. Comparing the usage verifies that the indices belong to this fit.
.getFitIndices <- function(view, runClasses = NULL) {
    usage <- .getUsageMatrix(view)
    fittedUsage <- view$record$obsm[[.getUsageKey(view$key)]]
    indexColumn <- paste0(view$key, "_index")
    indices <- if (indexColumn %in% view$record$columns$samples) {
        .getColumns(view, "samples", indexColumn)[[1]]
    } else {
        .matchSamplesByUsage(usage, fittedUsage, runClasses)
    }
    if (!all(indices %in% seq_len(nrow(fittedUsage))) || !.hasEqualValues(usage, fittedUsage[indices, ])) {
        change <- if (.isScoreRecord(view$record)) "their scores were" else "their usage was"
        .raiseError("Samples were added, or ", change, " changed, since the result was made. Run it again.")
    }
    indices
}

# Return the record's `obsm`, subset to the current samples. The matrix of each run's classes needs `includeRuns`.
.getSampleMatrices <- function(view, includeRuns = FALSE) {
    matrices <- view$record$obsm
    runsKey <- paste0(view$key, "_runs")
    if (!includeRuns) matrices[[runsKey]] <- NULL
    hasOnlyUsage <- length(matrices) == 1
    if (hasOnlyUsage) {
        return(structure(list(.getUsageMatrix(view)), names = names(matrices)))
    }
    indices <- .getFitIndices(view, matrices[[runsKey]])
    lapply(matrices, function(matrix) matrix[indices, , drop = FALSE])
}
