"""Estimation and removal of batch and covariate effects."""
