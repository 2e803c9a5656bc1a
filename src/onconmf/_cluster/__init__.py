"""Classes of samples, as the consensus of many factorisations."""
