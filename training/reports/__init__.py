"""Figures with their intervals, and the reports and cards that show them."""
