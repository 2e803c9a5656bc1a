#' Draw a result
#'
#' Draws in R's own graphics device, so a figure shows in RStudio and knitr, and
#' `pdf()` captures it. What a figure needs, such as markers or survival curves, is
#' computed for it.
#'
#' | `type` | Shows | Options |
#' |---|---|---|
#' | `"overview"` | Markers under classes, confidence and annotations | `color`, `n_genes`, `gene_symbols` |
#' | `"markers"` | The same, with only the tracks that you name | `color`, `n_genes`, `gene_symbols` |
#' | `"consensus"` | How often two samples shared a class | `color`, `dendrogram` |
#' | `"usage"` | Each component's fraction of each sample | `color`, `normalize` |
#' | `"enrichment"` | The highest gene sets of each class | `sets`, `n_sets`, and those of [nmfEnrich()] |
#' | `"silhouette"` | How well each sample fits its class | |
#' | `"loadings"` | The loadings of the genes that set each class apart | `components`, `n_genes`, `gene_symbols` |
#' | `"programs"` | The genes that score highest in each gene program | `programs`, `n_genes`, `gene_symbols` |
#' | `"program_usage"` | The usage of programs in each sample or cell, or its mean by a column | `groupby` |
#' | `"program_overlap"` | The top genes that the patients' programs share, after [nmfMetaPrograms()] | |
#' | `"scores"` | The scores of [nmfScore()], as a heatmap or with `kind = "box"` | `groupby`, `programs`, `kind` |
#' | `"associations"` | The effect size of each annotation | `columns`, and `patient` of [nmfAssociate()] |
#' | `"survival"` | Kaplan-Meier curves | `program`, `ci`, `at_risk`, and those of [nmfSurvival()] |
#' | `"hazard_ratios"` | A forest plot of the Cox model | Those of [nmfSurvival()] |
#' | `"rank_survey"` | Each measure against k | `measures` |
#' | `"rank_flow"` | How samples move between classes as k grows | |
#'
#' Gene programs have their own two figures, `"usage"` and `"enrichment"`. They and their
#' scores also have `"associations"` and `"hazard_ratios"`, with a row for each program.
#' Their `"survival"` shows the tertiles of one `program`, and without it the forest plot.
#' Meta-programs also have `"program_overlap"`, in which each is a framed block.
#'
#' `color` names columns of the sample data to draw as tracks, and `gene_symbols` a
#' column of the feature data to label genes with. `n_genes` and `n_sets` count for
#' each class, and `sets` names the gene sets to draw. Of more than `max_samples`
#' samples, a heatmap draws that many at random, by `seed`: 1,000 for the consensus,
#' and otherwise 5,000.
#'
#' @param x An object that [nmfCluster()], [nmfPrograms()], [nmfMetaPrograms()],
#'   [nmfScore()] or [nmfProject()] returned, or a survey from [nmfRank()].
#' @param type Which figure. By default the overview; for programs their genes, or
#'   `"program_overlap"` if no meta-program was found; for a
#'   projection the usage; for scores their heatmap; and for a survey its measures.
#' @param ... The figure's options.
#' @param colors A colour for each class. Or a list of such by column of the sample
#'   data, as in `list(nmf = c("red", "blue"), sex = c(f = "gold", m = "grey"))`.
#' @param heatmap A list of arguments for `ComplexHeatmap::Heatmap`, such as `col`,
#'   which replace those of the figure.
#' @param show Whether to draw it. With `FALSE`, it is only returned.
#' @param assay The assay to read. By default, the one that gave the classes.
#' @param seed A whole number.
#' @param key The result to draw. By default the classes, or else the programs, or else the
#'   scores. A `type` that only programs or only scores have selects those.
#' @return A `Heatmap` of ComplexHeatmap for the first five types, `"program_usage"`,
#'   `"program_overlap"`, `"associations"` and the heatmap of `"scores"`, and a `ggplot` for
#'   the others. It is invisible if it was drawn.
#' @examplesIf nmfAvailable(quietly = TRUE) && rlang::is_installed(c("ggplot2", "ComplexHeatmap"))
#' data(esGolub, package = "NMF")
#' x <- nmfCluster(esGolub[1:500, ], k = 3, seed = 1)
#' nmfPlot(x, "consensus", color = "ALL.AML")
#' nmfPlot(x, "silhouette", show = FALSE) + ggplot2::ggtitle("Leukemia")
#' @export
nmfPlot <- function(x, type = NULL, ..., colors = NULL, heatmap = list(), show = TRUE, assay = NULL, seed = NULL,
                    key = "nmf") {
    options <- .parseOptions(...)
    if (!is.null(seed)) options <- .addSeed(options, seed)
    if (missing(key)) key <- .selectFigureKey(x, type)
    view <- if (!inherits(x, "nmfRank")) .readResult(x, key, assay, allowScores = TRUE)
    if (!is.null(view)) key <- view$key
    type <- .selectFigureType(type, view, options)
    heatmapBuilders <- .getHeatmapBuilders()
    isHeatmap <- type %in% names(heatmapBuilders) && !identical(options[["kind"]], "box")
    .requirePackage(if (isHeatmap) "ComplexHeatmap" else "ggplot2", "This figure")
    .checkHeatmapArguments(heatmap, isHeatmap)
    colors <- .asHexColors(colors, key)
    figureData <- if (startsWith(type, "rank_")) {
        .computeSurveyFigureData(if (is.null(view)) x else view$record$survey, type, options, colors[[key]])
    } else {
        .computeResultFigureData(view, type, options, colors)
    }
    figure <- if (isHeatmap) heatmapBuilders[[type]](figureData, heatmap) else .getChartBuilders()[[type]](figureData)
    if (!isTRUE(show)) {
        return(figure)
    }
    if (isHeatmap) .drawHeatmap(figure) else print(figure)
    invisible(figure)
}

#' @rdname nmfPlot
#' @param y The type of figure.
#' @export
plot.nmfRank <- function(x, y = NULL, ...) if (is.null(y)) nmfPlot(x, ...) else nmfPlot(x, y, ...)

.checkHeatmapArguments <- function(heatmap, isHeatmap) {
    if (!is.list(heatmap) || !rlang::is_named2(heatmap) || (length(heatmap) && !isHeatmap)) {
        .raiseError("`heatmap` must be a named list, and is for ", .formatNames(names(.getHeatmapBuilders())), ".")
    }
}

# The default key of the result for each type of figure that classes do not have.
.keysByFigureType <- c(
    programs = "programs", program_usage = "programs", program_overlap = "programs", scores = "scores"
)

# Return the default key for the figure `type`: that of .keysByFigureType if `x` has such a result, and otherwise "nmf".
.selectFigureKey <- function(x, type) {
    key <- if (.isString(type) && .isContainer(x)) unname(.keysByFigureType[.toSnakeCase(type)])
    if (!is.null(key) && key %in% names(.getAdapter(x)$getRecords(x))) key else "nmf"
}

# Return the valid values of `type` for the view's result, the default first. A NULL `view` stands for a rank survey.
.listFigureTypes <- function(view) {
    if (is.null(view)) {
        return(c("rank_survey", "rank_flow"))
    }
    if (.isClassRecord(view$record)) {
        allTypes <- c(if (.isProjection(view)) "usage", names(.getHeatmapBuilders()), names(.getChartBuilders()))
        return(setdiff(allTypes, names(.keysByFigureType)))
    }
    resultTypes <- if (.isScoreRecord(view$record)) {
        "scores"
    } else if (.isProjection(view)) {
        c("program_usage", "usage")
    } else {
        programTypes <- c("programs", "program_usage", "usage", "loadings", "enrichment")
        overlapType <- if (.isMetaProgramRecord(view$record)) "program_overlap"
        if (length(view$record$usage)) c(programTypes, overlapType) else c(overlapType, programTypes)
    }
    c(resultTypes, "associations", "hazard_ratios", "survival")
}

# Return `type` in snake_case, or the default type if it is NULL. For programs and scores, "survival" without the
# option `program` stands for "hazard_ratios".
.selectFigureType <- function(type, view, options) {
    validTypes <- .listFigureTypes(view)
    if (is.null(type)) {
        return(validTypes[1])
    }
    if (!.isString(type) || !.toSnakeCase(type) %in% validTypes) {
        .raiseError("`type` must be one of ", .formatNames(validTypes), ", not ", deparse1(type), ".")
    }
    isForestPlot <- type == "survival" && !.isClassRecord(view$record) && is.null(options[["program"]])
    if (isForestPlot) "hazard_ratios" else .toSnakeCase(type)
}

# Return `colors` as a list of "#RRGGBB" vectors, named by column of the sample data. A vector is for the column `key`.
.asHexColors <- function(colors, key) {
    if (is.null(colors)) {
        return(list())
    }
    if (!is.list(colors)) colors <- structure(list(colors), names = key)
    if (!rlang::is_named2(colors)) .raiseError("A list of `colors` must be named by columns of the sample data.")
    lapply(colors, function(palette) {
        channels <- tryCatch(grDevices::col2rgb(palette), error = function(error) {
            .raiseError("`colors`: ", conditionMessage(error))
        })
        structure(grDevices::rgb(t(channels), maxColorValue = 255), names = names(palette))
    })
}

# Return `palette` as a list, named and ordered by the levels of the sample column `columnName`.
.matchColorsToLevels <- function(palette, columnName, view) {
    columnLevels <- levels(as.factor(view$samples[[columnName]]))
    if (is.null(names(palette))) names(palette) <- columnLevels[seq_along(palette)]
    if (!length(columnLevels) || !all(columnLevels %in% names(palette))) {
        .raiseError(
            "`colors` must have a colour for each level of a column of the sample data. '", columnName, "' has ",
            length(columnLevels), " levels."
        )
    }
    as.list(palette[columnLevels])
}

# Return the values, labels and colours that Python computes for the figure `type` of a result.
.computeResultFigureData <- function(view, type, options, colors) {
    if (type == "loadings" && length(view$modalities) == 1) view <- view$modalities[[1]]
    if (type == "loadings") .checkSingleModality(view, "This figure")
    typesWithGenes <- c("overview", "markers", "loadings", "programs", "program_usage", "program_overlap", "enrichment")
    include <- c(
        "samples",
        if (type %in% typesWithGenes) "genes",
        if (type %in% c("consensus", "silhouette")) "runs",
        if (type %in% c("overview", "markers", "enrichment")) .includeValuesIfNeeded(view)
    )
    expanded <- .expandSurvColumn(view, options)
    data <- .makePythonData(expanded$view, options, include)
    colorKeys <- paste0(names(colors), "_colors", recycle0 = TRUE)
    data$uns[colorKeys] <- Map(.matchColorsToLevels, colors, names(colors), list(view))
    figureData <- .runTask("figure", list(name = type, x = data, key = view$key, options = expanded$options))
    if (!is.null(figureData$colors)) names(figureData$colors) <- figureData$names
    figureData
}

# Return the values, labels and colours for the figure `type` of a rank survey.
.computeSurveyFigureData <- function(survey, type, options, palette) {
    if (is.null(survey)) {
        .raiseError("`k` was given, so there is no survey of ranks to draw. Run nmfRank(), and plot that.")
    }
    surveyFields <- attr(.migrateSurvey(survey), "python")
    figureData <- .runTask("figure", list(name = type, x = surveyFields, key = "nmf", options = options))
    figureData$colors[seq_along(palette)] <- palette
    c(figureData, list(ranks = survey$table$k, best = survey$best, reason = survey$reason))
}
