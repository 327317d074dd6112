"""Frozen types, errors, and every label and annotation name."""
