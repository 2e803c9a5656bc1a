#' Molecular subtypes of cancer by fast consensus NMF
#'
#' [nmfCluster()] finds classes of samples, [nmfRank()] chooses their number,
#' [nmfMarkers()] ranks their genes and [nmfProject()] classifies new samples.
#' [nmfEnrich()], [nmfAssociate()] and [nmfSurvival()] tell what the classes mean,
#' and [nmfPlot()], [nmfReport()] and [writeModel()] show and share them.
#' [nmfPrograms()] finds the gene programs of single cells or bulk tumours,
#' [nmfMetaPrograms()] those that recur among the tumours of several patients, and
#' [nmfScore()] scores programs in any cohort.
#' [asNMFfit()], [crossCheck()] and the [solvers] connect to the NMF package.
#'
#' @section Python:
#' The work is done by the Python package onconmf, which needs Python 3.14.
#' A Python that you chose, with
#' [reticulate::use_python()] or `RETICULATE_PYTHON`, comes first. Otherwise the
#' first call takes the environment of [nmfInstall()], or a Python on the path
#' that has onconmf, or installs the package.
#'
#' @section Conditions:
#' Notes are messages of class `onconmf_message`. Warnings have the class
#' `onconmf_warning` and errors `onconmf_error`. An error from Python also has
#' the fields `category` and `traceback`. Ctrl-C stops the work, and the session
#' stays usable.
#'
#' A progress bar appears after two seconds, except while knitting.
#' `suppressMessages()` or `options(onconmf.progress = FALSE)` hides it.
#'
#' @import methods
#' @keywords internal
"_PACKAGE"

# Mutable state of the package: the Python session, and caches.
.state <- new.env(parent = emptyenv())

.onLoad <- function(libname, pkgname) {
    .registerSolvers()
}
