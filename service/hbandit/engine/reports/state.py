"""What an experiment's policy has learned."""

from hbandit.contract.experiments import StateView
from hbandit.engine.learning.live import LiveModel
from hbandit.engine.learning.models import Models


async def read_state(models: Models, name: str) -> StateView:
    async def read(live: LiveModel) -> StateView:
        def view() -> StateView:
            policy = live.experiment.policy_under(live.model.name.policy)
            return StateView(policy=policy, observations=live.model.learned, state=live.describe().state)

        await live.reach(0)
        return await live.pacer.in_thread(view)

    return await models.using(name, read)
