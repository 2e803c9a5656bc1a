skipWithoutPython()
skip_if_not_installed("ComplexHeatmap")

x <- clinicalFit
levels(x$nmf) <- c("x[1]^2", "b", "c")

test_that("each heatmap renders as one PDF page, with class names shown literally", {
    excludedTypes <- c("program_usage", "program_overlap", "scores", "associations")
    for (type in setdiff(names(.getHeatmapBuilders()), excludedTypes)) {
        options <- if (type == "enrichment") list(gene_sets = markerGeneSets) else list(color = c("grade", "age"))
        pdf <- renderPdf(figure <- do.call(nmfPlot, c(list(x, type), options)))
        expect_s4_class(figure, "Heatmap")
        expect_identical(pdf$pageCount, 1L)
        expect_match(pdf$text, "x[1]^2", fixed = TRUE, all = FALSE)
    }
})

test_that("the associations of classes are drawn as one row", {
    figure <- nmfPlot(x, "associations", columns = c("grade", "age"), show = FALSE)
    expect_equal(figure@matrix[1, ], nmfAssociate(x, c("grade", "age"))$effect_size, ignore_attr = TRUE)
})

test_that("heatmap matrices equal the values from the accessors", {
    getMatrix <- function(...) nmfPlot(x, ..., show = FALSE)@matrix
    consensus <- getMatrix("consensus")
    expect_equal(consensus, nmfConsensus(x)[rownames(consensus), colnames(consensus)])
    usage <- getMatrix("usage", normalize = FALSE)
    expect_equal(t(usage), nmfUsage(x)[colnames(usage), ])
    expect_identical(rownames(getMatrix("markers", n_genes = 4)), nmfMarkers(x, 4)$gene)
    expect_identical(ncol(getMatrix("markers", max_samples = 10)), 10L)
})

test_that("annotation tracks match their samples for any column name and values", {
    x$col <- x$Class <- replace(x$grade, 2, NA)
    x$tree <- rep(NA_real_, 24)
    x[["an id"]] <- colnames(x)
    pdf <- renderPdf(figure <- nmfPlot(x, "consensus", color = c("col", "Class", "tree", "an id")))
    expect_match(pdf$text, "(5 others)", fixed = TRUE, all = FALSE)
    trackValues <- as.character(figure@top_annotation@anno_list$col.1@fun@var_env$value)
    expect_identical(trackValues, replace(x$col, 2, "missing")[match(colnames(figure@matrix), colnames(x))])
})

test_that("`heatmap` overrides arguments, and projections and rank 1 are rendered", {
    pdf <- renderPdf(nmfPlot(x, heatmap = list(column_title = "Mine")))
    expect_match(pdf$text, "(Mine)", fixed = TRUE, all = FALSE)
    query <- suppressMessages(nmfProject(simulateCounts(1, seed = 2), x))
    expect_identical(renderPdf(nmfPlot(query))$pageCount, 1L)
    expect_identical(renderPdf(nmfPlot(suppressWarnings(nmfCluster(simulateCounts(), 1)), "usage"))$pageCount, 1L)
})
