"""How likely a difference this large is by chance alone. Neither test assumes a shape for the data."""

import math

from mcpsight.query.compare.samples import Histogram

_TERMS_THAT_MATTER = 100_000


def of_more_hits(hits_before: float, before: float, hits_after: float, after: float) -> float:
    """Fisher's exact test, one-sided. The counts may be fractions, as those of clustered calls are."""
    hits = hits_before + hits_after
    if hits_after * before <= hits_before * after:
        return 1
    chance = 0.0
    for more in range(int(min(hits_before, after - hits_after, _TERMS_THAT_MATTER)) + 1):
        count = hits_after + more
        term = math.exp(_ways(after, count) + _ways(before, hits - count) - _ways(before + after, hits))
        chance += term
        if term <= chance * 1e-9:
            break
    return chance


def _ways(among: float, chosen: float) -> float:
    """The logarithm of the binomial coefficient."""
    return math.lgamma(among + 1) - math.lgamma(chosen + 1) - math.lgamma(among - chosen + 1)


def of_larger_values(before: Histogram, after: Histogram, independent: tuple[float, float]) -> float:
    """The Mann-Whitney test, one-sided. `independent` is how many values of each side do not follow from another."""
    smaller, wins = 0, 0.0
    for bucket in sorted(before | after):
        wins += after.get(bucket, 0) * (smaller + before.get(bucket, 0) / 2)
        smaller += before.get(bucket, 0)
    old, new = independent
    spread = math.sqrt((old + new + 1) / (12 * old * new))
    return math.erfc((wins / (smaller * sum(after.values())) - 0.5) / spread / math.sqrt(2)) / 2
