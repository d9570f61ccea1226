import pytest

from sweepkit.config import layers, space
from sweepkit.config.load import load, restore
from sweepkit.config.schema import Range
from sweepkit.errors import InputError


def write(tmp_path, text, name="mine.yaml"):
    (tmp_path / name).write_bytes(text.encode() if isinstance(text, str) else text)
    return tmp_path / name


def test_the_promised_configs_ship():
    tasks = {"classify", "localize", "detect", "keypoints", "tabular"}
    recipes = {"raccoon-vgg16", "airplanes-rcnn", "nose-tip", "face-58", "face-68", "doorstep"}
    assert layers.shipped().keys() == tasks | recipes | {"colors"}


@pytest.mark.parametrize("name", layers.shipped())
def test_every_shipped_config_can_be_swept_and_stored(name):
    config = load(name)
    space.check_space(config)
    assert config.sweep.space
    assert restore(config.flat()) == config.with_values({"sweep.space": {}})


@pytest.mark.parametrize("text", ["no", "007", "1e3", "a: [b", "${x}", r"^(\d+)-", "é x"])
def test_text_stays_text(text, tmp_path):
    assert load("tabular", [f"data.target={text}"]).data.target == text
    quoted = f"'{text}'" if ":" in text else text
    file = write(tmp_path, f"task: tabular\ndata:\n  target: {quoted}\n")
    assert load(file).data.target == text


def test_layers_apply_in_order(tmp_path):
    file = write(tmp_path, "task: classify\ntrain: {batch_size: 7, seed: 2}\ndata.size: 168x95\n")
    config = load(file, ["train.seed=3", "augment.hflip=no", "train.clip=1e-1"])
    assert (config.train.batch_size, config.train.seed, config.train.clip) == (7, 3, 0.1)
    assert (config.data.size, config.augment.hflip) == ([168, 95], False)
    assert config.model == load("classify").model


def test_a_file_can_build_on_a_recipe_or_on_nothing(tmp_path):
    assert load(write(tmp_path, "base: doorstep\n")) == load("doorstep")
    assert load(write(tmp_path, "task: classify\nbase: null\n")).sweep.space == {}


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_file_saved_on_windows(tmp_path, encoding):
    file = write(tmp_path, "task: tabular\r\ndata:\r\n  target: größe\r\n".encode(encoding))
    assert load(file).data.target == "größe"


def test_a_value_pins_its_key_and_a_space_replaces_the_one_below(tmp_path):
    assert list(load("classify", ["train.lr=0.1"]).sweep.space) == ["train.epochs", "model.frozen"]
    nested = "task: classify\nsweep:\n  space:\n    train:\n      lr: {low: 1e-4, high: 1e-2}\n"
    dotted = ["sweep.space={train.lr: {low: 1e-4, high: 1e-2, log: true}}"]
    expected = {"train.lr": Range(1e-4, 1e-2, log=True)}
    assert load(write(tmp_path, nested)).sweep.space == load("classify", dotted).sweep.space
    assert load("classify", dotted).sweep.space == expected
    edited = load("classify", ["sweep.space.train.lr=null", "sweep.space.data.size=[64,96x48]"])
    assert edited.sweep.space["data.size"] == [[64, 64], [96, 48]]
    assert "train.lr" not in edited.sweep.space


def test_a_path_from_the_environment_is_shown_as_written(monkeypatch):
    monkeypatch.setenv("PLACE", "hunter2")
    config = load("classify", ["data.source=${oc.env:PLACE}/photos"])
    assert config.data.source == "hunter2/photos"
    assert "hunter2" not in str(config.shown())


@pytest.mark.parametrize(
    ("override", "message"),
    [
        ("train.epoch=3", "train.epoch is not a config key. Did you mean train.epochs"),
        ("lr=3", "Did you mean train.lr"),
        ("train.lr=fast", "train.lr=fast: must be a number"),
        ("train.lr=0,001", "train.lr=0,001: must be a number"),
        ("train.lr=-1", "must be above 0"),
        ("train.lr=nan", "must be above 0"),
        ("train.lr=", "must be a number"),
        ("train.lr=???", "must be a number"),
        ("train.lr=${train.clip}", "must be a number"),
        ("train.epochs=2.5", "must be a whole number"),
        ("train.epochs=[1,2]", "must be a whole number"),
        ("train.optimizer=adamm", "Did you mean adam"),
        ("train.metric=acuracy", "Did you mean accuracy"),
        ("model.frozen=6", "has 5 stages"),
        ("model.channels=[4,0]", "must be at least 1"),
        ("data.size=1x2x3", "width and height"),
        ("data.source=${oc.env:NOT_SET_ANYWHERE}", "NOT_SET_ANYWHERE"),
        ("photos", "an override is KEY=VALUE"),
        ("sweep.space.train.lrr=[1,2]", "Did you mean train.lr"),
        ("sweep.space.train.lr=[1,", "not valid YAML"),
        ("sweep.space.train.lr={low: 2, high: 1}", "low must be below high"),
        ("sweep.space.train.optimizer={low: a, high: b}", "a range needs two numbers"),
        ("sweep.space.data.val=[0.1,0.2]", "cannot be compared"),
        ("sweep.space.cache.gigabytes=[1,2]", "does not change a trial"),
        ("sweep.space.train.momentum=[0.5,0.9]", "only train.optimizer=sgd reads it"),
        ("sweep.space.model.channels=[[4],[8]]", "does not read it"),
        ("sweep.space.model.frozen=[3,9]", "has 5 stages"),
        ("sweep.search=grid", "needs a list of values for train.lr"),
    ],
)
def test_a_mistake_is_named(override, message):
    with pytest.raises(InputError, match=message):
        space.check_space(load("classify", [override]))


def test_a_key_is_effective_if_some_trial_reads_it():
    axes = "sweep.space={train.optimizer: [adam, sgd], train.momentum: [0.5, 0.9]}"
    config = load("classify", [axes])
    space.check_space(config)
    assert len(list(space.grid(config.sweep.space))) == 4


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("task: classify\ntrain:\n  rate: 1\n", r"mine.yaml:3: train.rate is not a config key"),
        ("task: classify\ntrain: {lr: 1}\ntrain: {lr: 2}\n", r"mine.yaml:3: train.lr is set twice"),
        ("task: classify\ntrain:\n\tlr: 1\n", r"mine.yaml, line 3: not valid YAML"),
        ("task: clasify\n", "Did you mean classify"),
        ("train: {lr: 1}\n", "add a line `task: NAME`"),
        ("base: mine.yaml\n", "leads back to itself"),
        ("task: classify\nmodel: {channels: &a [*a]}\n", "must be a list"),
        ("", "a config is a YAML mapping"),
    ],
)
def test_a_mistake_in_a_file_is_named(tmp_path, text, message):
    with pytest.raises(InputError, match=message):
        load(write(tmp_path, text))
