"""The log's followers: live models, summaries and their snapshots."""
