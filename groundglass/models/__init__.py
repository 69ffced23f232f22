"""The model store, its manifests, the runtimes and the consensus rules."""
