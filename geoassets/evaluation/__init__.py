"""Evaluation protocols and metrics, which call the same fitting code that serves results."""
