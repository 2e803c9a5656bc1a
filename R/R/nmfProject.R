# The first four bytes of an HDF5 file, such as an .h5ad model.
.hdf5Signature <- as.raw(c(0x89, 0x48, 0x44, 0x46))

#' Give new samples the classes of a reference, and validate them
#'
#' Genes are matched by name, or by the symbols and ids in the feature data. They
#' may be missing, extra or in another order. Too small an overlap is an error.
#' Logarithms are taken or undone to match the reference.
#'
#' From a reference of [nmfPrograms()], each sample or cell gets its usage of those
#' programs, in the same columns and reductions as from that function. A warning says if
#' they fit the query badly, as programs of cells fit bulk tumours. Use [nmfScore()] then.
#'
#' The usage of the meta-programs of [nmfMetaPrograms()] is relative to each patient of the
#' query. The patients are read from `batch`, or else from the column that the fit used.
#'
#' @param query The new samples, in any container of one data type that
#'   [nmfCluster()] takes.
#' @param reference An object that [nmfCluster()] or [nmfPrograms()] returned, or the
#'   path of a model file from [writeModel()], from Python or from the command line.
#'   A file in which [saveRDS()] put such an object serves too.
#' @param ... Options of Python's `onconmf.tl.nmf_project`: `batch`, the columns
#'   of the query that identify its batches; `align`, whether to align the cohort to the
#'   reference's levels, by default if they differ; `min_overlap`, the minimum fraction of
#'   the reference's genes that the query must have; `replay`, whether to repeat
#'   the reference's [preparation]; `scale` and `n_jobs`.
#' @param assay The assay of the query. By default the one with the name of the
#'   reference's, or else the first.
#' @param key The name under which the reference's result was stored. Where there
#'   are only programs, `"nmf"` stands for `"programs"`.
#' @param keyAdded The name under which to store the result in the query.
#' @return
#' * `nmfProject`: the query, with more columns in its sample data. `nmf` is the
#'   class, named as in the reference, or `NA` for a sample that fits none.
#'   `nmf_nearest` is the nearest class even then, and `nmf_confidence`,
#'   `nmf_distance` and `nmf_usage_1` to `nmf_usage_k` describe the call.
#'   `nmfInfo(query)$overlap` counts the genes that were found.
#' * `nmfValidation`: a data frame. For each class it has its `share` of the query,
#'   the `agreement` with its pattern in the reference, a `p_value`, and the
#'   `verdict` `"present"`, `"doubtful"` or `"absent"`. For each marker it has the
#'   `reference_effect` and the `query_effect`.
#' @examplesIf nmfAvailable(quietly = TRUE)
#' data(esGolub, package = "NMF")
#' reference <- nmfCluster(esGolub[, c(TRUE, FALSE)], k = 2, seed = 1)
#' query <- nmfProject(esGolub[, c(FALSE, TRUE)], reference)
#' table(query$nmf, query$ALL.AML)
#' nmfValidation(query)
#' @export
nmfProject <- function(query, reference, ..., assay = NULL, key = "nmf", keyAdded = key) {
    options <- .parseOptions(...)
    isDefaultKeyAdded <- missing(keyAdded)
    .checkKey(key)
    .checkKey(keyAdded, "keyAdded")
    if (.isString(reference)) reference <- .readReferenceFile(reference)
    isModelFile <- .isString(reference)
    referenceView <- NULL
    if (!isModelFile) {
        referenceView <- .readReferenceResult(reference, key, "nmfProject()", "reference")
        key <- referenceView$key
    }
    if ((isDefaultKeyAdded || identical(key, keyAdded)) && identical(query, reference) && .isContainer(query)) {
        .raiseError("Projecting the reference on itself would replace its result. Pass another `keyAdded`.")
    }
    query <- .asContainer(query, "query")
    queryView <- .makeView(query, assay, referenceView$record$assay)
    .checkSingleModality(queryView, "nmfProject()", "query")
    fields <- .runTask("project", list(
        x = .makePythonData(.prepareGeneNames(queryView, "query"), options),
        reference = if (isModelFile) reference else .makePythonData(referenceView, include = "genes"),
        key = key,
        key_added = if (!isDefaultKeyAdded) keyAdded,
        options = options
    ))
    .storeResult(query, queryView, fields, fields$key)
}

#' @rdname nmfProject
#' @param x An object that `nmfProject` returned.
#' @param table `"classes"` for a row for each class, or `"markers"` for one for
#'   each of their markers.
#' @export
nmfValidation <- function(x, table = "classes", key = "nmf") {
    view <- .readClassResult(x, key)
    if (!.isProjection(view)) {
        .raiseError("`x` must be a cohort that nmfProject() returned, but its result '", key, "' is a fit.")
    }
    .getResultTable(view, "validation", .parseOptions(table = table))
}

#' Write a model for R, Python and the command line
#'
#' The file is small, and holds no sample's values. [nmfProject()], Python's
#' `tl.nmf_project` and `onconmf project --reference` all read it, and give a
#' sample the same class under the same name. Every number in it rests on at least
#' three patients, so a class or program of fewer is an error.
#'
#' @param x An object that [nmfCluster()] or [nmfPrograms()] returned.
#' @param file The file to write, such as `"model.h5ad"`.
#' @inheritParams accessors
#' @return `file`, invisibly.
#' @examplesIf nmfAvailable(quietly = TRUE)
#' data(esGolub, package = "NMF")
#' file <- tempfile(fileext = ".h5ad")
#' writeModel(nmfCluster(esGolub[1:500, 1:30], k = 2, seed = 1), file)
#' nmfProject(esGolub[, 31:38], file)$nmf
#' @export
writeModel <- function(x, file, key = "nmf") {
    options <- list(path = .asOutputPath(file))
    view <- .readReferenceResult(x, key, "writeModel()", "x")
    # A result of an earlier release has no audit, so Python makes one from the values and the patients.
    needsAudit <- is.null(view$record$uns[["model"]][["audit"]])
    .runResultTask("model", view, options, include = c("genes", if (needsAudit) c("values", "samples")))
    invisible(file)
}

# Return the view of a result that can serve as a reference: a fit of one modality with gene names. Errors name
# `callerName` and its argument `argumentName`.
.readReferenceResult <- function(x, key, callerName, argumentName) {
    view <- .readResult(x, key, argumentName = argumentName)
    if (.isMultimodal(view)) view <- .readResult(.extractOnlyExperiment(x, view), key)
    .checkNotProjection(view)
    .checkSingleModality(view, callerName, argumentName)
    .prepareGeneNames(view, "reference")
}

# Return the object that saveRDS() wrote to `path`, or NULL for any other file or none.
.tryReadRds <- function(path) if (utils::file_test("-f", path)) tryCatch(readRDS(path), error = function(error) NULL)

# Return the container in an RDS file. For a directory or an HDF5 file, return the expanded `path` for Python to read.
.readReferenceFile <- function(path) {
    if (!file.exists(path)) .raiseError("There is no file '", path, "' to read the reference from.")
    if (dir.exists(path) || identical(readBin(path, "raw", length(.hdf5Signature)), .hdf5Signature)) {
        return(path.expand(path))
    }
    container <- .tryReadRds(path)
    if (!.isContainer(container)) {
        .raiseError("'", path, "' is neither a model of writeModel() nor a result of saveRDS().")
    }
    container
}

# Return `view` with the gene names to match by: the original ones, if .makeAnnotatedFrame() made them unique. If there
# are no gene names, raise an error that names the view's `role`, such as "query" or "reference".
.prepareGeneNames <- function(view, role) {
    geneNames <- view$geneNames
    # An ExpressionSet numbers unnamed rows, which would then be matched by position.
    isNumbered <- isTRUE(geneNames[1] == "1") && identical(geneNames, as.character(seq_along(geneNames)))
    if (is.null(geneNames) || isNumbered) .raiseError("Genes are matched by name, but the ", role, " has no row names.")
    originalNames <- view$genes[["original_name"]]
    if (is.character(originalNames) && identical(.makeUniqueNames(originalNames, view$nGenes), geneNames)) {
        view$geneNames <- originalNames
    }
    view
}
