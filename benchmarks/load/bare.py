"""The baselines: FastAPI routes that validate the service's own bodies and do little or nothing else."""

import gc
import os
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

import typer
import uvicorn
from fastapi import FastAPI
from sqlalchemy import text
from sqlalchemy.ext.asyncio import create_async_engine

from hbandit.contract.decisions import Feedback, Select

engine = create_async_engine(os.environ["HBANDIT_DATABASE_URL"].replace("://", "+asyncpg://"))
_INSERT = text("INSERT INTO bare (experiment) VALUES (:experiment)")


@asynccontextmanager
async def lifespan(_: FastAPI) -> AsyncIterator[None]:
    async with engine.begin() as connection:
        await connection.execute(text("CREATE TABLE bare (id bigserial PRIMARY KEY, experiment text)"))
    # The service's own tuning, so that it gives the service no edge.
    gc.freeze()
    gc.set_threshold(50_000, 20, 20)
    yield


app = FastAPI(lifespan=lifespan)


@app.post("/select")
async def select(body: Select) -> dict[str, str]:
    return {"arm": body.experiment}


@app.post("/feedback")
async def feedback(body: Feedback) -> dict[str, str]:
    return {"status": "recorded"}


@app.post("/commit")
async def commit(body: Select) -> dict[str, str]:
    async with engine.begin() as connection:
        await connection.execute(_INSERT, {"experiment": body.experiment})
    return {"arm": body.experiment}


@app.get("/healthz")
async def health() -> dict[str, str]:
    return {"status": "ok"}


def main(command: str, port: int = 8000) -> None:
    """Takes the arguments of `hbandit serve`, so that both are started the same way."""
    uvicorn.run(app, port=port, access_log=False, proxy_headers=False, server_header=False)


if __name__ == "__main__":
    typer.run(main)
