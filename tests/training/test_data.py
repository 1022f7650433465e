import random
import tarfile

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image

from runtime.errors import TrainingError
from runtime.pictures.probe import probe_picture
from training.augment import cut, restyle
from training.config import Crop, Data
from training.data import Batches
from training.pack import pack
from training.pictures import find_pictures


def batches(content, style, seed=0, rank=0):
    crop = Crop(size=32)
    return Batches(
        Data(content=(str(content),), style=(str(style),), content_crop=crop, style_crop=crop), 3, seed, rank
    )


def test_a_shard_gives_what_its_folder_does(training_set, tmp_path):
    with tarfile.open(tmp_path / "photos.tar", "w") as shard:
        shard.add(training_set / "photos", "deep/folder")
    from_folder = batches(training_set / "photos", training_set / "paintings")[5]
    assert torch.equal(batches(tmp_path / "*.tar", training_set / "paintings")[5].content, from_folder.content)


def test_batches_differ_by_step_seed_and_process_alone(training_set):
    def content(step, **options):
        return batches(training_set / "photos", training_set / "paintings", **options)[step].content

    assert torch.equal(content(1), content(1))
    assert not any(torch.equal(content(1), other) for other in (content(2), content(1, seed=1), content(1, rank=1)))


def test_a_damaged_shard_is_named(tmp_path):
    (tmp_path / "bad.tar").write_text("not a tar")
    with pytest.raises(TrainingError, match=r"bad\.tar"):
        find_pictures([str(tmp_path)], "content")


@settings(max_examples=60, deadline=None, derandomize=True)
@given(st.integers(1, 150), st.integers(1, 150), st.integers(32, 70), st.booleans(), st.integers(0, 999))
def test_any_picture_gives_an_rgb_square(height, width, size, squash, seed):
    crop, chance = Crop(size=size, squash=squash, vary=1, redraw=1), random.Random(seed)
    result = restyle(cut(Image.fromarray(probe_picture(height, width)), crop, chance), crop, chance)
    assert np.asarray(result).shape == (size, size, 3)


def test_a_pack_fits_its_size_and_can_be_trained_on(training_set, tmp_path):
    pack([str(training_set / "photos")], [str(training_set / "paintings")], training_set / "encoders", tmp_path, [11])
    part = tmp_path / "part0"
    assert sum(file.stat().st_size for file in part.iterdir()) < 11 * 2**20
    assert (part / "slim.safetensors").exists()
    assert len(batches(part / "content-0.tar", part / "style-0.tar").styles) == 5
