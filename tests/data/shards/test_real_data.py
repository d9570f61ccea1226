"""Public data sets, as their publishers laid them out."""

from pathlib import Path

import pytest

from tests.data.formats.files import shard

DATA = Path(__file__).parents[4] / "shared" / "data"
pytestmark = pytest.mark.skipif(not DATA.is_dir(), reason="the public data sets are not here")


@pytest.mark.parametrize(
    ("folder", "labels", "samples", "objects"),
    [
        ("two_class", "classes", 398, 0),
        ("raccoon", "boxes", 200, 217),
        ("airplanes", "boxes", 733, 2906),
        ("imm_faces", "points", 240, 240),
        ("faces68/dlib", "points", 9, 43),
        ("faces68/lfpw_pts", "points", 5, 5),
        ("colors", "table", 5052, 0),
    ],
)
def test_nothing_is_lost(folder, labels, samples, objects):
    found = [each for s in shard(DATA / folder, labels).splits.values() for each in s.samples]
    assert (len(found), sum(len(each.objects) for each in found)) == (samples, objects)


def test_the_udacity_split_leaks():
    shards = shard(DATA / "faces68/udacity", "points")
    assert (shards.counts["test"], len(shards.manifest["skipped"])) == (53, 107)
    assert shards.manifest["leaks"]["test"] >= 10
