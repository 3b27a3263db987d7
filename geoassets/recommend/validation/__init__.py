"""Splits, ranking metrics and tuning, which both training and evaluation use."""
