"""Population-based training on nodes that share nothing but the storage."""

from tests.support import run_json
from tests.sweep.test_pbt import PBT, SETTINGS, assert_evolved


def test_checkpoints_travel_between_trials_through_the_storage(driver, home, photos, tmp_path):
    result = run_json("sweep", "classify", f"data.source={photos}", *SETTINGS, *PBT)
    assert_evolved(result, home, photos, tmp_path)
