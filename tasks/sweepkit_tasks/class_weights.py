"""Whether classes are skewed, and the weights that then make each count the same in the loss."""

from collections.abc import Mapping

SKEW = 3  # how many times the commonest class must outnumber the rarest
# A class with fewer training samples has at most one in validation. It is as likely a slip in the
# labels as a class, and alone it must not turn the model away from all the others.
FEWEST = 5


def rarest(counts: Mapping[str, int]) -> str:
    """Of the classes that have enough training samples, if two have."""
    enough = [name for name, count in counts.items() if count >= FEWEST]
    return min(enough if len(enough) > 1 else counts, key=lambda name: (counts[name], name))


def class_weights(counts: Mapping[str, int]) -> dict[str, float]:
    """By class, with a mean of 1 over the samples. Empty unless the classes are skewed."""
    least = counts[rarest(counts)]
    if max(counts.values()) < SKEW * least:
        return {}
    weights = {name: 1 / max(count, least) for name, count in counts.items()}
    scale = sum(counts.values()) / sum(weights[name] * count for name, count in counts.items())
    return {name: scale * weight for name, weight in weights.items()}
