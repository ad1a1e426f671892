"""Users' tables and logs, in and out. Everything here streams and blocks."""
