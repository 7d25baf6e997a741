"""Labelled scans, checked and kept in the workspace."""

from segwright_shared.datasets.store import Case, Dataset, Datasets

__all__ = ["Case", "Dataset", "Datasets"]
