"""Metrics, comparisons and the transfer matrix; fits calibration and thresholds."""
