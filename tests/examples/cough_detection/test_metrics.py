import numpy as np
from cough.metrics import Scores


def test_a_tie_is_no_cough_and_counts_half_in_the_auc():
    scores = Scores.by_label(np.array([5, 0, 2, 2, -1]), np.array([True, True, True, False, False]))
    assert scores.confusion == [[2, 1], [1, 1]]
    assert (scores.recall, scores.accuracy, scores.auc) == (2 / 3, 3 / 5, 4.5 / 6)


def test_the_threshold_leans_towards_false_alarms():
    spread = np.linspace(-1, 1, 9)
    assert -1.5 < Scores(2 + spread, -2 + spread).best_threshold() < -0.1
