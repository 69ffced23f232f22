"""Prediction, metrics, calibration and reports."""
