import numpy as np
from cough.metrics import Scores, threshold_for


def test_a_tie_is_no_cough_and_counts_half_in_the_auc():
    scores = Scores.by_label(np.array([5, 0, 2, 2, -1]), np.array([True, True, True, False, False]))
    assert scores.confusion == [[2, 1], [1, 1]]
    assert (scores.recall, scores.accuracy, scores.auc) == (2 / 3, 3 / 5, 4.5 / 6)


def test_the_threshold_drops_only_as_far_as_the_coughs_need():
    margins = np.linspace(-2, 8, 100)
    assert np.mean(margins > threshold_for(margins)) >= 0.96
    assert -2.5 < threshold_for(margins) < -1
    assert threshold_for(margins + 10) == 0
