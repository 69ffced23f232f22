"""Indexes, studies, splits and caches."""
