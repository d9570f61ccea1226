from sweepkit import api
from sweepkit.engine.loader import Loader
from tests.engine.support import setup, trained
from tests.support import TINY


def test_a_dry_run_measures_the_same_work_whatever_is_cached(photos, tmp_path, monkeypatch):
    def counted(loader, depth, rows):
        if depth == 0:
            decoded.append(len(rows))
        return state(loader, depth, rows)

    def work():
        decoded.clear()
        result = api.dry_run("classify", f"data.source={photos}", *TINY, "model.frozen=1")
        assert result.train_seconds > 0
        return result.loss, sum(decoded)

    state, decoded = Loader._state, []
    monkeypatch.setattr(Loader, "_state", counted)
    cold = work()
    trained(*setup(photos), tmp_path)
    assert work() == cold
