"""Whole jobs, from sources to files: training, predicting, calibrating and reviewing a fleet."""
