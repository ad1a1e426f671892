"""The dashboard: pages rendered on the server, which need nothing from anywhere else."""

from hbandit.web.dashboard.routes import router

__all__ = ["router"]
