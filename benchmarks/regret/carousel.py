"""A carousel on MovieLens: 5 of 150 films on each of 3,000 pages. Needs R with the package dslabs.

Half of the ratings make the embeddings and the shop's own ranker. A film that the user gave 4 or more in the
other half is clicked if its slot is looked at. One click in five buys, for the price times a
Pareto(1.7) factor.
"""

import csv
import subprocess
from collections import Counter
from dataclasses import dataclass
from functools import cache
from typing import Any, Literal

import numpy as np
from sklearn.utils.extmath import randomized_svd

from hbalgo import Observation, Offer, choose, create_policy
from hbalgo.offer import ArmSet, Floats, NamedFeatures, checked_features

PAGES, CANDIDATES, EMBEDDING = 3000, 150, 16
LOOKED_AT = np.array([1, 0.8, 0.6, 0.45, 0.35])
_EXPORT = 'write.csv(dslabs::movielens[c("userId", "movieId", "rating", "genres", "year")])'


@dataclass(frozen=True)
class Shop:
    """(users, films) `seen` are the ratings that the shop knows, and `likes` the good ones beyond."""

    seen: Floats
    likes: Any
    tastes: Floats
    looks: Floats
    prices: Floats
    films: list[NamedFeatures]
    users: list[NamedFeatures]


@cache
def shop() -> Shop:
    export = subprocess.run(["Rscript", "-e", _EXPORT], capture_output=True, check=True, text=True)
    rows = list(csv.DictReader(export.stdout.splitlines()))
    counts = Counter(row["movieId"] for row in rows)
    rows = [row for row in rows if counts[row["movieId"]] >= 5]
    about = {row["movieId"]: row for row in rows}
    users, films = (
        np.array([places.setdefault(row[name], len(places)) for row in rows])
        for name, places in (("userId", dict[str, int]()), ("movieId", dict[str, int]()))
    )
    known, liked = (
        np.random.default_rng(0).random(len(rows)) < 0.5,
        np.array([float(row["rating"]) >= 4 for row in rows]),
    )
    seen, likes = np.zeros((2, users.max() + 1, len(about)))
    seen[users[known], films[known]] = np.where(liked[known], 1, 0.3)
    likes[users[~known & liked], films[~known & liked]] = 1
    left, sizes, right = randomized_svd(seen, EMBEDDING, random_state=0)
    tastes, looks = (left * sizes**0.5).round(4), (right.T * sizes**0.5).round(4)
    prices = (10 * np.random.default_rng(1).lognormal(0, 0.7, len(about))).round(2)
    genres = [row["genres"].split("|") for row in about.values()]
    names = np.unique(np.concatenate(genres))
    favourites = names[np.argsort(-seen @ np.array([np.isin(names, each) for each in genres]))[:, :3]]
    years = [int(row["year"]) if row["year"].isdigit() else 1995 for row in about.values()]
    described = [
        checked_features(dict(zip(("look", "genres", "year", "price"), each, strict=True)), "film")
        for each in zip(looks, genres, years, prices, strict=True)
    ]
    contexts = [{"taste": taste, "likes": own} for taste, own in zip(tastes, favourites, strict=True)]
    return Shop(seen, likes, tastes, looks, prices, described, list(contexts))


@dataclass(frozen=True)
class Carousel:
    """What is paid for, and what `auto` is sent: the ranker's relevance as a feature or as scores, noise as
    scores, or neither. `useless` adds ten features that predict nothing.
    """

    revenue: bool = True
    sent: Literal["feature", "scores", "noise", "nothing"] = "feature"
    useless: bool = False

    def play(self, seed: int, pages: int = PAGES, policy: Any = None, best: bool = False) -> Floats:
        """(2, pages) the expected payoff of `auto`'s pages, and of the ranker's or the `best` possible."""
        known, policy, expected = shop(), policy or create_policy("auto"), np.zeros((2, pages))
        world, own = np.random.default_rng([seed, 0]), np.random.default_rng([seed, 1])
        films = [film | _useless(own, 7) for film in map(dict, known.films)] if self.useless else known.films
        popularity = np.log(known.seen.sum(axis=0) + 1)
        for page in range(pages):
            user = world.integers(len(known.users))
            pull = popularity + world.gumbel(size=len(films)) - 1e9 * (known.seen[user] > 0)
            items = world.permutation(np.argpartition(-pull, CANDIDATES)[:CANDIDATES])
            prices = known.prices[items] if self.revenue else np.ones(CANDIDATES)
            relevance, worth = known.looks[items] @ known.tastes[user], known.likes[user, items] * prices
            context = dict(known.users[user]) | (_useless(own, 3, "visit") if self.useless else {})
            offer = self._offer(items, [films[each] for each in items], context, relevance, prices, own)
            choices = choose(policy, offer, len(LOOKED_AT), own)
            shown = worth[[offer.arms.index[choice.arm] for choice in choices]]
            ranking = np.argsort(-worth if best else -relevance * prices)
            expected[:, page] = shown @ LOOKED_AT, worth[ranking[:5]] @ LOOKED_AT
            clicks, buys = world.random(5) < LOOKED_AT, (world.random(5) < 0.2) * (1 + world.pareto(1.7, 5))
            payoffs = shown * clicks * (buys if self.revenue else 1)
            for slot, (choice, payoff) in enumerate(zip(choices, payoffs.tolist(), strict=True)):
                policy.update(Observation(offer, choice.arm, payoff, choice.probability, slot, page))
        return expected

    def _offer(
        self,
        items: Any,
        films: list[Any],
        context: NamedFeatures,
        relevance: Floats,
        prices: Floats,
        rng: np.random.Generator,
    ) -> Offer:
        ids = tuple(map(str, items))
        if self.sent == "feature":
            films = [film | {"relevance": each} for film, each in zip(films, relevance.tolist(), strict=True)]
        scores = {"scores": relevance * prices, "noise": rng.random(len(ids))}.get(self.sent)
        arms = ArmSet.from_checked(ids, [b""] * len(ids), tuple(films))
        return Offer(arms, context, None if scores is None else dict(zip(ids, scores.tolist(), strict=True)))


def _useless(rng: np.random.Generator, count: int, prefix: str = "film") -> dict[str, Any]:
    return {
        f"{prefix}-{each}": str(rng.integers(8)) if each % 3 == 2 else rng.normal() for each in range(count)
    }


CASES = {
    "Revenue, with the ranker's relevance as a feature": Carousel(),
    "The same, with ten useless features": Carousel(useless=True),
    "Revenue, with the ranker's `scores`": Carousel(sent="scores"),
    "Revenue, with `scores` that are noise": Carousel(sent="noise"),
    "Revenue, with nothing from the ranker": Carousel(sent="nothing"),
    "Clicks, with the relevance as a feature": Carousel(revenue=False),
}
