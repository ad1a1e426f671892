"""What a log of observations shows: intervals, the tail index and off-policy estimates."""

from hbalgo.statistics.summary import Summary

__all__ = ["Summary"]
