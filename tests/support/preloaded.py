"""What the parent of all forked servers imports once."""

import gc

import uvicorn.protocols.http.httptools_impl  # noqa: F401

import hbandit.cli
import hbandit.web.app  # noqa: F401

gc.freeze()
