"""Reads a table of numbers as people save it."""

from hbandit.files.tabular import read_numbers

__all__ = ["read_numbers"]
