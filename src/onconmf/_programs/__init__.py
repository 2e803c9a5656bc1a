"""Gene programs by consensus NMF. `estimator.ConsensusNMF.fit` lists the stages, each of which has a module."""
