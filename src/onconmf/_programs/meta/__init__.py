"""Meta-programs: the gene programs that recur among tumours that were each fitted alone."""
