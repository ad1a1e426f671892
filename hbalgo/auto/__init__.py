"""The default policy."""

from hbalgo.auto.policy import Auto

POLICIES = (Auto,)
