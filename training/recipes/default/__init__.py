"""The recipe for the lung finder and the default model."""
