skipWithoutPython()

sharedGeneSets <- list(common = paste0("g", 1:30), rare = paste0("g", 31:60))
patientNames <- c("007", "1", "{p}", "a, b", "stop('x') <b>")

# Return an ExpressionSet of 80 cells of each of `patientNames`. Each patient has a private program. Program i of
# `sharedGeneSets` is in the first `patientCounts[i]` patients, and its activity is a column of the sample data.
simulateTumours <- function(patientCounts = c(5, 3), seed = 1) {
    withr::local_seed(seed)
    patientIndices <- rep(seq_along(patientNames), each = 80)
    hasProgram <- cbind(outer(patientIndices, patientCounts, "<="), diag(length(patientNames))[patientIndices, ])
    activities <- hasProgram * (stats::runif(length(hasProgram)) < 0.25)
    isMarker <- outer((seq_len(600) - 1) %/% 30 + 1, seq_len(ncol(activities)), "==")
    baseline <- withr::with_seed(0, stats::rgamma(600, 3))
    patientEffects <- matrix(stats::rlnorm(600 * length(patientNames), 0, 0.2), 600)
    means <- baseline * patientEffects[, patientIndices] * (1 + 4 * isMarker %*% t(activities))
    counts <- matrix(stats::rpois(length(means), means), 600, dimnames = list(paste0("g", 1:600), paste0("c", 1:400)))
    cellTable <- data.frame(
        donor = patientNames[patientIndices], common = activities[, 1], rare = activities[, 2],
        months = c(9, 30, 14, 22, 5)[patientIndices], died = TRUE, row.names = colnames(counts)
    )
    Biobase::ExpressionSet(counts, Biobase::AnnotatedDataFrame(cellTable))
}

fitMetaPrograms <- function(x, patient = "donor", ...) suppressMessages(nmfMetaPrograms(x, patient, ..., seed = 1))

tumours <- simulateTumours()
counts <- Biobase::exprs(tumours)
x <- fitMetaPrograms(tumours, gene_sets = sharedGeneSets)
singleFit <- fitMetaPrograms(simulateTumours(c(5, 0)))
unrelatedTumours <- simulateTumours(c(0, 0))
emptyFitWarnings <- capture_warnings(emptyFit <- fitMetaPrograms(unrelatedTumours))

test_that("the planted programs are found in their patients, and numbered from 1", {
    table <- nmfProgramTable(x)
    expect_identical(table$program, factor(1:2))
    expect_identical(table$label, names(sharedGeneSets))
    expect_equal(table$n_patients, c(5, 3))
    info <- nmfInfo(x)
    expect_identical(info$has_program[patientNames, "2"], 1:5 <= 3)
    expect_match(info$reason, "2 meta-programs recur")
    genes <- nmfProgramGenes(x, 20)
    expect_equal(getMarkedClass(genes$row), as.integer(genes$program))
    expect_gt(min(diag(cor(nmfUsage(x), cbind(x$common, x$rare)))), 0.9)
    expect_equal(unname(rowSums(nmfUsage(x))) + x$programs_background, rep(1, 400), tolerance = 1e-5)
    expect_gt(mean(is.na(x$programs) == (x$common + x$rare == 0)), 0.95)
    expect_output(print(.readResult(x, "programs")$record), "2 meta-programs")
})

test_that("each patient's programs are listed under the patient's exact name", {
    table <- nmfPatientPrograms(x, 1)
    expect_setequal(table$patient[table$meta_program %in% "1"], patientNames)
    expect_setequal(table$patient[table$meta_program %in% "2"], patientNames[1:3])
    expect_equal(table$program, sequence(rle(table$patient)$lengths))
    # The genes of the private programs follow those of the two shared ones.
    isPrivate <- getMarkedClass(match(table$top_genes, rownames(x))) == match(table$patient, patientNames) + 2
    expect_setequal(table$patient[isPrivate & is.na(table$meta_program)], patientNames)
    expect_error(nmfPatientPrograms(x, 0), "`n` must")
})

test_that("a matrix takes a vector of patients", {
    fit <- fitMetaPrograms(as(counts, "CsparseMatrix"), tumours$donor)
    expect_identical(fit$patient, tumours$donor)
    expect_equal(nmfUsage(fit), nmfUsage(x), tolerance = 1e-3)
    expect_identical(nmfUsage(fitMetaPrograms(fit, factor(tumours$donor))), nmfUsage(fit))
    expect_error(fitMetaPrograms(fit, rev(tumours$donor)), "would replace the column 'patient'")
    expect_error(fitMetaPrograms(counts, setNames(tumours$donor, rev(colnames(counts)))), "in the same order")
    expect_error(fitMetaPrograms(counts, tumours$donor[-1]), "length is 399, for 400 cells")
})

test_that("a SingleCellExperiment keeps nothing of a replaced result", {
    skip_if_not_installed("SingleCellExperiment")
    cells <- SingleCellExperiment::SingleCellExperiment(list(logcounts = log1p(counts), counts = counts))
    fit <- fitMetaPrograms(cells, tumours$donor)
    expect_identical(unname(SingleCellExperiment::reducedDim(fit, "programs")), unname(nmfUsage(x)))
    refit <- suppressConditions(nmfPrograms(fit, 2, observations = "cells", n_runs = 2, seed = 1))
    expect_identical(setdiff(names(fit@colData), names(refit@colData)), "programs_background")
    expect_error(nmfPatientPrograms(refit), "`nmfMetaPrograms`")
    SummarizedExperiment::assay(fit, "counts") <- Biobase::exprs(unrelatedTumours)
    expect_warning(refit <- fitMetaPrograms(fit, "patient"), "No meta-programs")
    expect_length(SingleCellExperiment::reducedDims(refit), 0)
    expect_null(refit$programs_usage_1)
})

test_that("a Seurat object gets a reduction, unless no program recurs", {
    skip_if_not_installed("SeuratObject")
    fitSeurat <- function(source) {
        fitMetaPrograms(SeuratObject::CreateSeuratObject(as(Biobase::exprs(source), "CsparseMatrix")), source$donor)
    }
    usage <- SeuratObject::Embeddings(fitSeurat(singleFit), "programs_usage")
    expect_equal(unname(usage), unname(nmfUsage(singleFit)), tolerance = 1e-3)
    expect_warning(fit <- fitSeurat(unrelatedTumours), "No meta-programs")
    expect_length(fit@reductions, 0)
    expect_identical(nrow(nmfProgramTable(fit[, 1:50])), 0L)
})

test_that("meta-programs survive saveRDS(), subsetting and renaming", {
    file <- withr::local_tempfile(fileext = ".rds")
    saveRDS(x, file)
    subsetFit <- readRDS(file)[300:1, 100:1]
    expect_identical(nmfUsage(subsetFit), nmfUsage(x)[100:1, ])
    expect_identical(nmfProgramTable(subsetFit)$patients, nmfProgramTable(x)$patients)
    expect_identical(nmfPatientPrograms(subsetFit), nmfPatientPrograms(x))
    levels(subsetFit$programs)[2] <- "stress"
    expect_identical(sum(nmfPatientPrograms(subsetFit)$meta_program %in% "stress"), 3L)
    subsetFit$programs_background <- NULL
    expect_error(nmfProgramTable(subsetFit), "run nmfMetaPrograms() again", fixed = TRUE)
})

test_that("a projection is relative to the patients of the query", {
    query <- simulateTumours(seed = 2)
    projected <- suppressMessages(nmfProject(query, x))
    expect_gt(min(diag(cor(nmfUsage(projected), cbind(query$common, query$rare)))), 0.9)
    expect_equal(unname(rowSums(nmfUsage(projected))) + projected$programs_background, rep(1, 400), tolerance = 1e-5)
    modelPath <- writeModel(x, withr::local_tempfile(fileext = ".h5ad"))
    query$tumour <- query$donor
    query$donor <- NULL
    expect_warning(suppressMessages(nmfProject(query, modelPath)), "name their column with `batch`")
    fromFile <- suppressMessages(nmfProject(query, modelPath, batch = "tumour"))
    expect_equal(nmfUsage(fromFile), nmfUsage(projected), tolerance = 1e-4)
    expect_error(nmfPlot(projected, "program_overlap"), "`type` must be one of")
})

test_that("a single meta-program is analysed as a program, not as the average cell", {
    expect_identical(dim(nmfUsage(singleFit)), c(400L, 1L))
    enrichment <- nmfEnrich(singleFit, sharedGeneSets)
    expect_identical(enrichment$gene_set[enrichment$q_value < 0.001], "common")
    expect_gt(cor(nmfScores(suppressMessages(nmfScore(singleFit, singleFit))), singleFit$common), 0.9)
    association <- suppressMessages(nmfAssociate(singleFit, "common"))
    expect_identical(as.character(association$direction), "up")
    expect_lt(association$p_value, 0.01)
    expect_equal(suppressConditions(nmfSurvival(singleFit, "months", "died"))$n, 5)
    spectra <- utils::read.delim(writeSpectra(singleFit, withr::local_tempfile(fileext = ".txt"), "score"))[-1]
    expect_setequal(names(sort(-unlist(spectra)))[1:30], sharedGeneSets$common)
})

test_that("a fit without meta-programs has empty tables, and names the reason in errors", {
    expect_match(emptyFitWarnings, "No meta-programs were found")
    expect_identical(nrow(nmfProgramTable(emptyFit)), 0L)
    expect_identical(dim(nmfUsage(emptyFit[, 1:7])), c(7L, 0L))
    expect_identical(dim(nmfLoadings(emptyFit)), c(600L, 0L))
    expect_identical(emptyFit$programs_background, rep(1, 400))
    table <- nmfPatientPrograms(emptyFit)
    expect_setequal(table$patient[is.na(table$meta_program)], patientNames)
    file <- withr::local_tempfile(fileext = ".h5ad")
    expect_error(writeModel(emptyFit, file), "has no meta-programs")
    expect_error(nmfProject(tumours, emptyFit), "has no meta-programs")
    expect_error(nmfScore(tumours, emptyFit), "has no meta-programs")
    for (analysis in c(nmfProgramGenes, nmfEnrich, nmfAssociate)) {
        expect_error(analysis(emptyFit), "has no meta-programs", class = "onconmf_error")
    }
})

test_that("the overlap heatmap has a block for each meta-program", {
    skip_if_not_installed("ComplexHeatmap")
    overlaps <- nmfPlot(x, "program_overlap", show = FALSE)@matrix
    expect_identical(nrow(overlaps), nrow(nmfPatientPrograms(x)))
    expect_gt(min(overlaps[1:5, 1:5], overlaps[6:8, 6:8]), 0.3)
    expect_lt(max(overlaps[1:5, -(1:5)]), 0.2)
    text <- renderPdf(nmfPlot(x, "program_overlap"))$text
    for (label in c("1: common", "2: rare", "Not recurrent", "(007)", "({p})", "stop\\('x'\\) <b>")) {
        expect_match(text, label, fixed = TRUE, all = FALSE)
    }
    palette <- setNames(c("#FF0000", "#00FF00", "#0000FF", "#000000", "#FFFF00"), patientNames)
    figure <- nmfPlot(x, "program_overlap", colors = list(donor = palette), show = FALSE)
    trackColors <- figure@top_annotation@anno_list$Patient@color_mapping@colors
    expect_identical(substr(trackColors[patientNames], 1, 7), palette)
    expect_match(renderPdf(nmfPlot(emptyFit))$text, "programs of 5 patients", all = FALSE)
})

test_that("the heatmaps of usage leave the background out", {
    skip_if_not_installed("ComplexHeatmap")
    usage <- nmfPlot(x, "usage", show = FALSE)@matrix
    expect_equal(unname(usage), unname(t(nmfUsage(x)[colnames(usage), ])))
    inactiveCells <- singleFit[, singleFit$programs_usage_1 == 0]
    expect_identical(max(nmfPlot(inactiveCells, "program_usage", groupby = "donor", show = FALSE)@matrix), 0)
})

test_that("a report is written for one meta-program and for none", {
    page <- readReport(singleFit, patient = "donor")
    expect_match(page, "paired t on ranks")
    expect_match(page, "&lt;b&gt;", fixed = TRUE)
    expect_no_match(page, "'x') <b>", fixed = TRUE)
    expect_match(readReport(emptyFit, patient = "donor"), "No meta-program")
})

test_that("invalid arguments raise errors in R's terms", {
    expect_error(nmfMetaPrograms(tumours), "`patient` must name a column", class = "onconmf_error")
    expect_error(fitMetaPrograms(tumours, NULL), "not NULL")
    expect_error(fitMetaPrograms(tumours, "Donor"), "Donor")
    expect_error(fitMetaPrograms(tumours, batch = "donor"), "no option 'batch'")
    expect_error(fitMetaPrograms(tumours[, 1:160]), "`nmfPrograms`")
    expect_error(nmfPatientPrograms(tumours), "that nmfMetaPrograms() returned", fixed = TRUE)
})
