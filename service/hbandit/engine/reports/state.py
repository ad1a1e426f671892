"""What an experiment's policy has learned."""

from hbandit.contract.experiments import StateView
from hbandit.engine.learning.live import Models


async def read_state(models: Models, name: str) -> StateView:
    model = await models.current(name)
    policy = model.experiment.definition["policy"]
    return await model.pacer.in_thread(
        lambda: StateView(policy=policy, observations=model.position, state=model.learner.describe().state)
    )
