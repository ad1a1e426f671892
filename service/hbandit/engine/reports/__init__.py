"""What is read off the log: results, state, evaluation and history."""
