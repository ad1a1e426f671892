"""Experiments, select, feedback, windows and live models. `hbandit.engine.core.Engine` joins them."""
