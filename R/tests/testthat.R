library(testthat)
library(onconmf)

test_check("onconmf")
