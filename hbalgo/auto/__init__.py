"""The default policy."""

POLICIES = ()
