"""Group commit, pacing, background tasks and readiness."""
