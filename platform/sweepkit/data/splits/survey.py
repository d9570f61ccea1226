"""Look at a set of photos as a whole, with a frozen network where that can matter."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np

from sweepkit.data.shards.images import Picture
from sweepkit.data.splits import heads
from sweepkit.data.splits.features import Embed, features_of
from sweepkit.data.splits.likeness import Likeness, principal
from sweepkit.data.splits.names import Names, natural, plain_path
from sweepkit.data.splits.series import Series, find_series, hinted
from sweepkit.sample import Sample

FEWEST = 40  # photos below which nothing stands out from chance
_FEWEST_FOR_NETWORK = 100
_UNLIKE = 0.4  # a cosine; mirrored and resized copies mostly lie above it, other photos below
_PROBE, _PROBE_PER_CLASS = 500, 15


class Survey:
    """Its positions are in the natural order of the names, whatever split's folder they are in.

    `order` maps them to positions in `samples`, and `place` maps back. Without `infer`, no series
    is looked for.
    """

    def __init__(
        self,
        samples: Sequence[Sample],
        pictures: Sequence[Picture],
        strata: Sequence[str],
        embed: Embed | None,
        infer: bool,
    ) -> None:
        paths = [plain_path(sample.file) for sample in samples]
        keys = [
            (natural(path), each.fingerprint) for path, each in zip(paths, samples, strict=True)
        ]
        self.order = sorted(range(len(keys)), key=keys.__getitem__)
        self.place: list[int] = np.argsort(self.order).tolist()
        self._pictures = [pictures[index] for index in self.order]
        self._images = [(samples[i].fingerprint, pictures[i].stored) for i in self.order]
        self.classes, self.strata = np.unique([strata[i] for i in self.order], return_inverse=True)
        self.labelled = len(self.classes) > 1 and all(each.label is not None for each in samples)
        self._names = Names([paths[index] for index in self.order], self.strata)
        self._infer = infer

        # Classes can be wrong in any set. Boxes and points need the network only for their series.
        embed = embed if len(samples) >= _FEWEST_FOR_NETWORK else None
        self.lacks_weights = False
        self.features: np.ndarray | None = None
        if embed and (self.labelled or self._hinted):
            self.lacks_weights = not embed.available
            if embed.available and (not self.labelled or self._worthwhile(embed)):
                self.features = principal(features_of(self._images, embed))

    @cached_property
    def series(self) -> Series | None:
        if not self._infer or (vectors := self.vectors) is None:
            return None
        return find_series(self._names, Likeness(vectors, self.strata))

    def differ(self, first: int, second: int) -> bool:
        """Whether the network tells two positions in `samples` apart."""
        if self.features is None:
            return False
        return bool(self.features[self.place[first]] @ self.features[self.place[second]] < _UNLIKE)

    @property
    def vectors(self) -> np.ndarray | None:
        """The network's features, or else the thumbnails if they show any pattern in the names."""
        return self._rough if self.features is None and self._hinted else self.features

    @cached_property
    def _rough(self) -> np.ndarray:
        pixels = np.frombuffer(b"".join(each.thumbnail for each in self._pictures), np.uint8)
        return principal(pixels.reshape(len(self._pictures), -1), components=64)

    @cached_property
    def _hinted(self) -> bool:
        return self._infer and hinted(self._names, Likeness(self._rough, self.strata))

    def _worthwhile(self, embed: Embed) -> bool:
        """A large set is read in full only if its names, or a part of its labels, give cause."""
        count = max(_PROBE, _PROBE_PER_CLASS * len(self.classes))
        if len(self._pictures) <= 3 * count or self._hinted:
            return True
        # Chosen by content, so that next week's part is mostly this week's.
        part = np.argsort([mark for mark, _ in self._images], kind="stable")[:count]
        vectors = principal(features_of([self._images[index] for index in part], embed))
        return bool(heads.doubtful_labels(vectors, self.strata[part]))
