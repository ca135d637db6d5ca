"""Findings as words, text, JSON and HTML. Nothing here computes a statistic."""
