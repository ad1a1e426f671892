"""Keeps each replica's governors in step with the accounts that all share."""
