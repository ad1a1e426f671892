"""Deciding in the caller's process. Unlike the rest of the client, this needs numpy and hbalgo."""
