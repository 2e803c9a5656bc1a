# The ComplexHeatmap figures of nmfPlot(). Each builder takes the `data` from onconmf/r/session/_heatmap_data.py and
# the user's arguments for ComplexHeatmap::Heatmap, and returns a Heatmap.

# Return the builder of each type of heatmap.
.getHeatmapBuilders <- function() {
    list(
        overview = .buildMarkerHeatmap,
        markers = .buildMarkerHeatmap,
        consensus = .buildConsensusHeatmap,
        usage = .buildUsageHeatmap,
        enrichment = .buildEnrichmentHeatmap,
        program_usage = .buildProgramHeatmap,
        program_overlap = .buildOverlapHeatmap,
        scores = .buildProgramHeatmap,
        associations = .buildAssociationHeatmap
    )
}

.maxLabelledSamples <- 40
.missingColor <- "#e6e6e6"

.makeFont <- function(size = 8, ...) grid::gpar(fontsize = size, ...)

.asMillimetres <- function(length) grid::unit(length, "mm")

.makeLegendParameters <- function(title) {
    list(title = title, title_gp = .makeFont(fontface = "bold"), labels_gp = .makeFont())
}

# Return a function that maps values from `minimum` to `maximum` to the colours of the HCL `palette`.
.makeColorRamp <- function(minimum, maximum, palette, reverse = FALSE) {
    circlize::colorRamp2(seq(minimum, maximum, length.out = 11), grDevices::hcl.colors(11, palette, rev = reverse))
}

# Return "black" or "white" for text on each of `backgroundColors`, by its luma (ITU-R BT.601).
.selectTextColor <- function(backgroundColors) {
    luma <- colSums(grDevices::col2rgb(backgroundColors) * c(0.299, 0.587, 0.114))
    ifelse(luma > 140, "black", "white")
}

# Return the 1-based `classIndices` as a factor of those `classNames` that occur.
.asClassFactor <- function(classIndices, classNames) droplevels(factor(classIndices, seq_along(classNames), classNames))

# Return a column annotation that draws a dendrogram. `vertices` has the columns x and y, and four rows per merge.
.makeDendrogramAnnotation <- function(vertices, nSamples) {
    vertices[, 1] <- vertices[, 1] / nSamples
    drawDendrogram <- function(index) {
        grid::pushViewport(grid::viewport())
        on.exit(grid::popViewport())
        grid::grid.polyline(
            vertices[, 1], vertices[, 2],
            id.lengths = rep(4, nrow(vertices) / 4), gp = grid::gpar(lwd = 0.6)
        )
    }
    ComplexHeatmap::AnnotationFunction(
        drawDendrogram,
        which = "column", height = .asMillimetres(14), var_import = list(vertices = vertices), show_name = FALSE
    )
}

.makeConfidenceAnnotation <- function(confidence) {
    ComplexHeatmap::anno_barplot(
        confidence,
        ylim = c(0, 1), extend = 0, bar_width = 1, border = FALSE, height = .asMillimetres(7),
        gp = grid::gpar(fill = "#555555", col = NA), axis_param = list(side = "right", at = 0:1, gp = .makeFont(6))
    )
}

# Return the values of an annotation `track`: numbers, or a factor if it has levels.
.getTrackValues <- function(track) {
    if (is.null(track$levels)) track$values else droplevels(factor(track$values, unique(track$levels)))
}

# Return the colours of an annotation `track`: a colour ramp, or a vector named by level if it has levels.
.getTrackColors <- function(track) {
    if (is.null(track$levels)) {
        return(circlize::colorRamp2(track$breaks, track$colors))
    }
    structure(track$colors, names = track$levels)[!duplicated(track$levels)]
}

# Return the HeatmapAnnotation above the samples: the dendrogram, confidence and classes if present, and the tracks.
.makeSampleAnnotation <- function(data) {
    classTrack <- list(name = data$group, values = data$names[data$classes], levels = data$names, colors = data$colors)
    tracks <- c(if (!is.null(data$classes)) list(classTrack), data$tracks)
    trackLabels <- vapply(tracks, `[[`, "", "name")
    # Tracks are passed as named arguments, so their names must differ from those of all other arguments.
    reservedNames <- c("tree", "confidence", names(formals(ComplexHeatmap::HeatmapAnnotation)))
    names(tracks) <- make.unique(c(reservedNames, make.names(trackLabels)))[-seq_along(reservedNames)]
    graphics <- .dropNulls(
        tree = if (!is.null(data$tree)) .makeDendrogramAnnotation(data$tree, length(data$classes)),
        confidence = if (!is.null(data$confidence)) .makeConfidenceAnnotation(data$confidence)
    )
    graphicLabels <- c(tree = "", confidence = "Confidence")[names(graphics)]
    styleArguments <- list(
        col = lapply(tracks, .getTrackColors), na_col = .missingColor,
        simple_anno_size = .asMillimetres(3.5), gap = .asMillimetres(0.7),
        annotation_label = unname(c(graphicLabels, trackLabels)),
        annotation_name_gp = .makeFont(), annotation_name_side = "left", annotation_name_rot = 0,
        annotation_legend_param = structure(lapply(trackLabels, .makeLegendParameters), names = names(tracks))
    )
    do.call(ComplexHeatmap::HeatmapAnnotation, c(graphics, lapply(tracks, .getTrackValues), styleArguments))
}

# Return a Heatmap of the matrix `values`. `figureArguments` override the defaults, and `userArguments` override both.
.makeHeatmap <- function(values, legendTitle, figureArguments, userArguments) {
    arguments <- list(
        matrix = values, name = legendTitle, cluster_rows = FALSE, cluster_columns = FALSE, na_col = .missingColor,
        row_names_side = "left", row_names_gp = .makeFont(), column_names_gp = .makeFont(6.5), row_title = NULL,
        row_names_max_width = grid::unit(8, "cm"), column_title_gp = .makeFont(9),
        heatmap_legend_param = .makeLegendParameters(legendTitle),
        # One vector rectangle per cell makes a large figure slow, and viewers show gaps between the rectangles.
        use_raster = length(values) > 1e4 && capabilities("png"),
        # This is the default. Unless it is given, Heatmap() emits a message that suggests the package.
        raster_by_magick = rlang::is_installed("magick")
    )
    arguments[names(figureArguments)] <- figureArguments
    arguments[names(userArguments)] <- userArguments
    do.call(ComplexHeatmap::Heatmap, arguments)
}

# Return a Heatmap from .makeHeatmap() with one column per sample, and the sample annotation above.
.makeSampleHeatmap <- function(data, legendTitle, figureArguments, userArguments, splitByClass = TRUE) {
    dimnames(data$values) <- list(data$rows, data$samples)
    classes <- .asClassFactor(data$classes, data$names)
    figureArguments <- c(figureArguments, list(
        top_annotation = .makeSampleAnnotation(data), show_column_names = length(classes) <= .maxLabelledSamples,
        column_title = data$caption, column_title_side = "bottom", column_split = if (splitByClass) classes,
        column_gap = .asMillimetres(0.7), row_gap = .asMillimetres(0.7)
    ))
    .makeHeatmap(data$values, legendTitle, figureArguments, userArguments)
}

.buildMarkerHeatmap <- function(data, userArguments) {
    markerClasses <- .asClassFactor(data$marked, data$names)
    classAnnotation <- ComplexHeatmap::rowAnnotation(
        marks = markerClasses,
        col = list(marks = data$colors), show_legend = FALSE, show_annotation_name = FALSE,
        simple_anno_size = .asMillimetres(3.5)
    )
    figureArguments <- list(
        col = .makeColorRamp(-2, 2, "RdBu", reverse = TRUE), row_split = markerClasses,
        left_annotation = classAnnotation, row_names_gp = .makeFont(7)
    )
    .makeSampleHeatmap(data, "z-score", figureArguments, userArguments)
}

.buildConsensusHeatmap <- function(data, userArguments) {
    data$rows <- data$samples
    figureArguments <- list(col = .makeColorRamp(0, 1, "Blues 3", reverse = TRUE), show_row_names = FALSE)
    .makeSampleHeatmap(data, "Consensus", figureArguments, userArguments, splitByClass = FALSE)
}

.buildUsageHeatmap <- function(data, userArguments) {
    isNormalized <- data$shares
    maxUsage <- if (isNormalized) 1 else max(data$values, .Machine$double.eps)
    figureArguments <- list(
        col = .makeColorRamp(0, maxUsage, "viridis"), height = .asMillimetres(min(10 * nrow(data$values), 80))
    )
    .makeSampleHeatmap(data, if (isNormalized) "Share" else "Usage", figureArguments, userArguments)
}

# Return a Heatmap of programs. It shows their scores if `data` has a colour `limit`, and otherwise their usage.
.buildProgramHeatmap <- function(data, userArguments) {
    colorRamp <- if (is.null(data$limit)) {
        .makeColorRamp(0, max(data$values, .Machine$double.eps), "viridis")
    } else {
        .makeColorRamp(-data$limit, data$limit, "RdBu", reverse = TRUE)
    }
    dimnames(data$values) <- list(data$rows, data$columns)
    figureArguments <- .dropNulls(
        col = colorRamp, column_title = data$caption, column_title_side = "bottom",
        # Labels are measured in the PDF device's font. Without padding, long ones are clipped in a wider font.
        row_labels = paste0("      ", data$rows),
        column_names_gp = .makeFont(), height = .asMillimetres(min(7 * nrow(data$values), 120)),
        width = if (!is.null(data$columns)) .asMillimetres(min(7 * ncol(data$values), 100))
    )
    .makeHeatmap(data$values, data$title, figureArguments, userArguments)
}

# Return a `layer_fun` that frames the first `frameCount` blocks on the diagonal. `blocks` has each row's block index,
# in ascending order.
.makeFrameDrawer <- function(blocks, frameCount) {
    sizes <- tabulate(blocks, frameCount) / length(blocks)
    function(column, row, x, y, width, height, fill) {
        grid::grid.rect(
            cumsum(sizes), 1 - cumsum(sizes), sizes, sizes,
            just = c("right", "bottom"), gp = grid::gpar(fill = NA, col = "#222222", lwd = 0.8)
        )
    }
}

.buildOverlapHeatmap <- function(data, userArguments) {
    rowsByBlock <- split(seq_along(data$blocks), data$blocks)
    blockLabels <- ComplexHeatmap::anno_mark(
        vapply(rowsByBlock, function(rows) rows[ceiling(length(rows) / 2)], 0L, USE.NAMES = FALSE),
        # The padding keeps long labels from being clipped, as in .buildProgramHeatmap().
        paste0("      ", data$block_labels[as.integer(names(rowsByBlock))]),
        which = "row", side = "left", labels_gp = .makeFont(), link_gp = grid::gpar(lwd = 0.6)
    )
    figureArguments <- .dropNulls(
        col = .makeColorRamp(0, data$limit, "Rocket", reverse = TRUE), top_annotation = .makeSampleAnnotation(data),
        left_annotation = ComplexHeatmap::rowAnnotation(blocks = blockLabels),
        layer_fun = if (data$meta_program_count) .makeFrameDrawer(data$blocks, data$meta_program_count),
        width = .asMillimetres(90), height = .asMillimetres(90), column_title = data$caption,
        column_title_side = "bottom"
    )
    .makeHeatmap(data$values, "Jaccard index", figureArguments, userArguments)
}

# Return a `cell_fun` that draws a dot in each cell for which the logical matrix `isSignificant` is TRUE.
.makeDotDrawer <- function(isSignificant) {
    force(isSignificant)
    function(column, row, x, y, width, height, fill) {
        if (isSignificant[row, column]) {
            grid::grid.circle(x, y, .asMillimetres(0.7), gp = grid::gpar(fill = .selectTextColor(fill), col = NA))
        }
    }
}

.buildAssociationHeatmap <- function(data, userArguments) {
    dimnames(data$values) <- list(data$rows, data$columns)
    unsignedNote <- if (!all(data$signed)) "(u) Unsigned: the effect has no direction."
    caption <- paste(c(paste("Dot: q <", data$level), unsignedNote, .wrapText(data$caption)), collapse = "\n")
    figureArguments <- list(
        col = .makeColorRamp(-1, 1, "RdBu", reverse = TRUE), cell_fun = .makeDotDrawer(data$significant),
        rect_gp = grid::gpar(col = "white"), width = .asMillimetres(min(7 * ncol(data$values), 100)),
        height = .asMillimetres(min(5 * nrow(data$values), 120)), column_names_side = "top",
        column_names_gp = .makeFont(), column_labels = paste0(data$columns, ifelse(data$signed, "", " (u)")),
        column_title = caption, column_title_side = "bottom"
    )
    .makeHeatmap(data$values, "Effect size", figureArguments, userArguments)
}

.buildEnrichmentHeatmap <- function(data, userArguments) {
    dimnames(data$values) <- list(data$rows, data$columns)
    isUnstable <- if (is.null(data$stable)) FALSE else !data$stable
    caption <- paste0("Dot: q < ", data$level, if (any(isUnstable)) ". * Not stable")
    classAnnotation <- ComplexHeatmap::HeatmapAnnotation(
        Class = data$columns,
        col = list(Class = data$colors), show_legend = FALSE, simple_anno_size = .asMillimetres(3.5),
        annotation_name_gp = .makeFont(), annotation_name_side = "left", annotation_label = data$group
    )
    hasLongLabels <- max(nchar(data$columns)) > 5
    figureArguments <- list(
        col = .makeColorRamp(-data$limit, data$limit, "RdBu", reverse = TRUE),
        cell_fun = .makeDotDrawer(data$significant), top_annotation = classAnnotation,
        rect_gp = grid::gpar(col = "white"),
        width = .asMillimetres(min(12 * ncol(data$values), 80)),
        column_names_side = "top", column_names_gp = .makeFont(), column_names_rot = if (hasLongLabels) 45 else 0,
        column_names_centered = !hasLongLabels, column_title = caption, column_title_side = "bottom",
        column_labels = paste0(data$columns, ifelse(isUnstable, "*", ""))
    )
    .makeHeatmap(data$values, "Score", figureArguments, userArguments)
}

# Draw `figure`, and suppress the message in which ComplexHeatmap suggests another package for rasterisation.
.drawHeatmap <- function(figure) {
    suppressMessages(ComplexHeatmap::draw(figure, merge_legend = TRUE, padding = .asMillimetres(c(2, 4, 2, 5))))
}
