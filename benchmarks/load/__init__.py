"""The service under wrk, on a throwaway Postgres with fsync on, beside bare FastAPI routes."""
