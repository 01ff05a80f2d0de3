from itertools import islice

import numpy as np
import pytest
from cough import dataset, examples
from cough.features import BINS, WINDOW_FRAMES, FrontEnd
from cough.metrics import Scores
from cough.scenes import Kind, Scenes


def test_pause_does_not_give_the_label_away():
    """The coughs here are a tenth sound, and the words are two thirds sound."""
    rng = np.random.default_rng(0)
    time = np.arange(dataset.CLIP_SAMPLES) / dataset.CLIP_SAMPLES
    noise = rng.normal(0, 5000, len(time))
    clips = [
        dataset.Clip((noise * (abs(time - 0.5) < 0.05)).astype(np.int16), "cough", "a", "train"),
        dataset.Clip((noise * (time % 0.15 < 0.1)).astype(np.int16), "other", "a", "train"),
    ]
    scenes = Scenes(clips, [], rng)
    windows, kinds = zip(*(scenes.draw() for _ in range(400)), strict=True)
    power = np.array(windows, float).reshape(len(windows), 90, -1).var(axis=2)
    pause = np.mean(power <= power.max(axis=1, keepdims=True) / 1000, axis=1)
    scores = Scores.by_label(pause, np.array(kinds) == Kind.COUGH)
    assert scores.auc < 0.75
    assert scores.cough.max() < 1


@pytest.mark.parametrize("silent", [False, True])
def test_epochs_differ_but_runs_do_not(recordings, silent):
    clips = [clip for clip in dataset.cut_clips(recordings) if clip.split == "test"]
    for clip in clips if silent else ():
        clip.samples[:] = 0
    runs = [list(islice(examples.epochs(clips, "test", FrontEnd(), False), 2)) for _ in range(2)]
    (first, second), (_, again) = runs
    assert first.features.shape[1:] == (WINDOW_FRAMES, BINS)
    assert not np.array_equal(first.features, second.features)
    assert np.array_equal(second.features, again.features)
