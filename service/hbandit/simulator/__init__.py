"""Replays a scenario against a policy, in process or over HTTP, and reports the regret."""
