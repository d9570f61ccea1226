import numpy as np
import pytest

from sweepkit.errors import InputError
from sweepkit.portable.images import box_windows
from sweepkit.sample import Object, Sample
from sweepkit_tasks.symmetry import mirror_pairs
from tests.tasks.vision import FACE, FACE_MIRROR, SMALL_CNN, faces, learn, task_for, write_scenes


def face(box=None, left=0.0):
    return Object(box=box, points=tuple(map(tuple, (FACE * 40 + [50 + left, 50]).tolist())))


def scene(*objects):
    return Sample("scene.png", 200, 100, objects=objects)


@pytest.mark.parametrize(
    ("name", "settings", "share"),
    [
        ("keypoints", ["options.width=24", "train.lr=1e-2", "augment.shift=2"], 0.3),
        ("face-58", ["options.width=64", "augment.shift=2", "train.schedule=cosine"], 0.5),
        ("nose-tip", ["options.points=[2]", "train.schedule=cosine"], 0.5),
        ("face-68", ["model.channels=[8,16,24,32]", "augment.shift=2", "train.lr=1e-2"], 0.7),
    ],
)
def test_beats_the_mean_shape_on_several_faces_per_image(tmp_path, name, settings, share):
    source = write_scenes(tmp_path / "data", faces, 60, (100, 48))
    scores, baseline = learn(name, source, *SMALL_CNN, "data.size=40", "train.epochs=10", *settings)
    assert scores["pixel_error"] < share * baseline["pixel_error"]


def test_errors_are_in_image_pixels_and_skip_missing_points():
    sample = scene(Object(points=((0, 0), (60, 80), None)))
    task = task_for("keypoints", [scene(Object(points=((0, 0), (1, 1), (2, 0))))])
    guess = {"points": np.array([[(3, 4), (60, 95), (999, 999)]])}
    assert task.score([guess], [sample]) == pytest.approx(
        {"pixel_error": 10, "normalised_error": 0.1}
    )


def test_mean_shape_follows_each_box():
    task = task_for("keypoints", [scene(face((10, 10, 90, 90)))])
    moved = [scene(face((10, 10, 90, 90)), face((110, 10, 190, 90), left=100))]
    assert task.score(task.baseline(moved), moved)["pixel_error"] == pytest.approx(0, abs=1e-3)


@pytest.mark.parametrize(("name", "kept"), [("face-68", [1]), ("keypoints", [0, 1])])
def test_the_recipe_leaves_out_negative_boxes_and_the_default_pads(name, kept):
    sample = scene(face((-5, 10, 90, 90)), face((110, 10, 190, 90), left=100))
    task = task_for(name, [sample])
    every = box_windows(task.spec(), 200, 100, [item.box for item in sample.objects])
    windows = task.training_windows(sample, every)
    np.testing.assert_array_equal(windows, every[kept])
    wanted = [sample.objects[index].points for index in kept]
    np.testing.assert_allclose(task.targets(sample, windows)["points"], wanted)
    assert ["1 of 2" in note for note in task.notes()] == [True] * (2 - len(kept))


def posed(shape, rng, degrees):
    """Noisy copies of a shape at many places, sizes and angles."""
    turns = np.exp(1j * np.radians(rng.uniform(*degrees, (40, 1)))) * rng.uniform(20, 90, (40, 1))
    points = (shape + rng.normal(0, 0.01, (40, *shape.shape))) @ [1, 1j] * turns
    return np.stack([points.real, points.imag], axis=-1) + rng.uniform(0, 300, (40, 1, 2))


@pytest.mark.parametrize("seed", range(10))
def test_pairs_are_read_from_symmetric_shapes_alone(seed):
    rng = np.random.default_rng(seed)
    half = rng.uniform([0.1, -1], [1, 1], (12, 2))
    shape = np.vstack([half, half * [-1, 1], [(0, 0.5)]])
    assert mirror_pairs(posed(shape, rng, (-10, 14))) == [*range(12, 24), *range(12), 24]
    assert mirror_pairs(posed(shape, rng, (-180, 180))) is None
    assert mirror_pairs(posed(rng.uniform(-1, 1, (25, 2)), rng, (-10, 10))) is None


def test_chosen_points_flip_only_with_their_partners():
    def mirror(*overrides):
        return task_for("keypoints", [scene(face())], *overrides).mirror

    assert mirror() == FACE_MIRROR
    assert mirror("options.points=[4,2,3]") == [2, 1, 0]
    assert mirror("options.points=[0,2]") is None
    assert mirror("options.mirror=[0,1,2,4,3]") == [0, 1, 2, 4, 3]


@pytest.mark.parametrize("override", ["points=[5]", "mirror=[1,0]", "mirror=[1,2,0,3,4]"])
def test_options_that_do_not_fit_the_points_are_refused(override):
    with pytest.raises(InputError, match=f"options.{override.split('=')[0]}"):
        task_for("keypoints", [scene(face())], f"options.{override}")
