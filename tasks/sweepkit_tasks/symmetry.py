"""Which points trade places in a mirror, read from the shapes themselves."""

import numpy as np

FEWEST_POINTS = 5  # fewer are too often symmetric by chance
LEAST_AGREEMENT = 0.8  # shapes that lie every which way average to a smaller one than this
LARGEST_GAP = 0.08  # between the mean shape and its reflection, in units of its radius


def mirror_pairs(shapes: np.ndarray) -> list[int] | None:
    """For each point its partner, or None unless the mean of shapes [n, P, 2] is clearly symmetric
    from left to right. Shapes with a missing point are ignored."""
    shapes = shapes[np.isfinite(shapes).all(axis=(1, 2))]
    if not len(shapes) or shapes.shape[1] < FEWEST_POINTS:
        return None
    shapes = shapes - shapes.mean(axis=1, keepdims=True)
    mean = (shapes / _radius(shapes)[:, None, None].clip(1e-9)).mean(axis=0)
    if _radius(mean) < LEAST_AGREEMENT:
        return None
    mean /= _radius(mean)
    reflected = mean * [-1, 1]
    for _ in range(10):  # the mean leans a little, so turn its reflection onto it
        pairs = _match(mean, reflected)
        left, _, right = np.linalg.svd(reflected[pairs].T @ mean)
        reflected = reflected @ left @ right
    mutual = (pairs[pairs] == np.arange(len(pairs))).all()
    return pairs.tolist() if mutual and _radius(reflected[pairs] - mean) < LARGEST_GAP else None


def _radius(shapes: np.ndarray) -> np.ndarray:
    return np.sqrt(np.square(shapes).sum(axis=-1).mean(axis=-1))


def _match(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """An order of `second` that no exchange of two points brings nearer to `first`.

    Each point's nearest would not do: the inner and outer corners of a mouth share theirs.
    """
    costs = np.square(first[:, None] - second).sum(axis=-1)
    order = np.arange(len(costs))
    while True:
        changes = costs[:, order] - costs[:, order].diagonal()
        changes = changes + changes.T
        if changes.min() > -1e-6:
            return order
        one, other = divmod(changes.argmin(), len(order))
        order[[one, other]] = order[[other, one]]
