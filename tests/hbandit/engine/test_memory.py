import asyncio
import gc
import tracemalloc

from hbalgo.auto import terms
from hbandit.contract.decisions import Select
from hbandit.contract.experiments import CreateExperiment
from hbandit.engine.core import Engine, migrate
from hbandit.settings import ServiceSettings


def empty_bounded_caches():
    """Those of features' names and values would take tens of thousands of decisions to fill."""
    terms.label.cache_clear()
    terms.id_key.__self__.clear()


def test_selects_that_never_get_feedback_leave_nothing_in_memory(database_url):
    async def held_after_each_thousand():
        # Tracing makes a transaction many times slower.
        settings = ServiceSettings(database_url=database_url, database_timeout_seconds=120)
        await migrate(settings)
        async with Engine(settings) as engine:
            # Upkeep opens connections and prepares statements at times of its own.
            await engine.tasks.stop()
            await engine.experiments.create(CreateExperiment(name="x", arms=["a", "b"]))
            held = []
            for thousand in range(6):
                users = (f"{thousand}-{number}" for number in range(1000))
                await engine.selector.select_many(
                    [Select(experiment="x", context={"user": user}) for user in users]
                )
                # What woke this task holds the whole batch, half a megabyte, until the task next waits.
                await asyncio.sleep(0)
                empty_bounded_caches()
                gc.collect()
                held.append(tracemalloc.get_traced_memory()[0])
            assert (await engine.experiments.get("x")).counts.decisions == 6000
            return held

    tracemalloc.start()
    try:
        held = asyncio.run(held_after_each_thousand())
    finally:
        tracemalloc.stop()
    # Keeping no more than each decision's id would take 80 bytes apiece.
    assert (held[-1] - held[1]) / 4000 < 30
