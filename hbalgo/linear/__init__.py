"""Policies for payoffs that are linear in an arm's feature vector."""

POLICIES = ()
