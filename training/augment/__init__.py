"""Other scanners, painted lesions, and pictures that are no chest CT."""
