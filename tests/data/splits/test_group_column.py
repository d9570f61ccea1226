import pytest

from sweepkit.errors import InputError
from tests.data.formats.files import put, put_photos, shard, split_by_file

LABELS = {
    "classes": ("kind", lambda index: "ab"[index % 2]),
    "boxes": ("xmin,ymin,xmax,ymax", lambda index: f"2,2,{20 + index % 9},30"),
    "points": ("0,1,2,3", lambda index: f"5,5,{20 + index % 9},30"),
}


def table(root, labels, patient):
    heading, cells = LABELS[labels]
    put_photos(root, *(f"{index}.jpg" for index in range(36)))
    rows = [f"{index}.jpg,{patient(index)},{cells(index)}\n" for index in range(36)]
    return put(root / "labels.csv", f"image,Patient 1,{heading}\n" + "".join(rows))


@pytest.mark.parametrize("labels", LABELS)
def test_a_column_keeps_its_images_together_however_it_is_spelt(tmp_path, labels):
    source = table(tmp_path, labels, lambda index: f"{(' p', 'P')[index // 18]}{index % 9}")
    shards = shard(source, labels, group="patient_1")
    splits = split_by_file(shards)
    assert all(splits[f"{index}.jpg"] == splits[f"{index % 9}.jpg"] for index in range(36))
    assert min(shards.counts.values()) >= 4
    assert shards.manifest["sizes"]["points"] == (2 if labels == "points" else 0)


def test_an_empty_cell_joins_nothing(tmp_path):
    source = table(tmp_path, "classes", lambda index: "7.0" if index < 2 else "7" * (index < 4))
    shards = shard(source, group="Patient 1")
    groups = [each.group for split in shards.splits.values() for each in split.samples]
    assert len(set(groups)) == 33
    assert "data.group is empty for 32 images, such as 10.jpg." in shards.manifest["notes"]


def test_an_image_in_two_groups_is_refused(tmp_path):
    source = table(tmp_path, "boxes", lambda index: index)
    put(source, source.read_text() + "3.jpg,4,1,1,9,9\n")
    with pytest.raises(InputError, match=r"line 38.*3\.jpg is in the group '3'"):
        shard(source, "boxes", group="Patient 1")
