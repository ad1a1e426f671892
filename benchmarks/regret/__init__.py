"""The regret of `auto` beside that of other bandit libraries."""
