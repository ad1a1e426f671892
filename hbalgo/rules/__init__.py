"""Rules: one step between a policy's beliefs and its probabilities, the same for every policy."""

from hbalgo.rules.accounts import Account, Book
from hbalgo.rules.drawing import Ruling, decide
from hbalgo.rules.governor import Governor
from hbalgo.rules.kinds import Rule, check_together
from hbalgo.rules.prices import Guidance
from hbalgo.rules.steward import Steward

__all__ = ["Account", "Book", "Governor", "Guidance", "Rule", "Ruling", "Steward", "check_together", "decide"]
