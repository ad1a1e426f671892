import asyncio
import time

import pytest
from sqlalchemy import text

from hbandit.refusals import DatabaseUnavailable
from hbandit.settings import ServiceSettings
from hbandit.store.database import Database
from tests.support.proxy import Proxy


@pytest.mark.parametrize(
    ("background", "stalled", "is_healthy"), [(True, False, True), (False, False, False), (True, True, False)]
)
def test_only_background_work_on_a_database_that_answers_times_out_alone(
    postgres, background, stalled, is_healthy
):
    async def overrun(proxy):
        database = Database(
            ServiceSettings(database_url=proxy.url(postgres.url()), database_timeout_seconds=2)
        )
        async with database.write(guarded=False):
            pass
        proxy.stalled = stalled
        with pytest.raises(DatabaseUnavailable):
            async with database.write(0.2, background=background, guarded=False) as transaction:
                await transaction.execute(text("SELECT pg_sleep(30)"))
        assert (database.healthy_seconds > 0, database.refuses_writes) == (is_healthy, not is_healthy)
        await database.close()

    with Proxy(postgres) as proxy:
        asyncio.run(overrun(proxy))


def test_a_deadline_that_falls_between_preparing_a_statement_and_running_it_is_no_crash(postgres):
    async def overrun():
        database = Database(ServiceSettings(database_url=postgres.url()))
        with pytest.raises(DatabaseUnavailable):
            async with database.write(0.5, guarded=False) as transaction:
                # A busy loop gets the server's answer and the deadline in the same turn.
                asyncio.get_running_loop().call_soon(time.sleep, 0.6)
                await transaction.execute(text("SELECT CAST(:one AS integer)"), {"one": 1})
        await database.close()

    asyncio.run(overrun())
