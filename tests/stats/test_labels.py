import numpy as np

from edgeproof.stats.labels import doubt_labels


def clusters(sizes):
    rng = np.random.default_rng(0)
    labels = np.repeat(np.arange(len(sizes)), sizes)
    return rng.normal(size=(len(sizes), 32))[labels] + 0.7 * rng.normal(size=(len(labels), 32)), labels


def test_swapped_labels_come_first_with_their_true_class_and_rare_classes_are_not_doubted():
    features, truth = clusters([120, 60, 60, 6, 1])
    labels, swapped = truth.copy(), np.arange(0, 240, 20)
    labels[swapped] = (truth[swapped] + 1) % 3
    likely, doubt = doubt_labels(features, labels, np.arange(len(labels)))
    assert set(np.flatnonzero(doubt > 0)) == set(swapped)
    assert (likely[swapped] == truth[swapped]).all()


def test_copies_with_one_wrong_label_do_not_vouch_for_each_other():
    features, labels = clusters([40, 40])
    features[:12], labels[:12] = features[0], 1
    alone = np.arange(len(labels))
    assert (doubt_labels(features, labels, alone).doubt[:12] < 0).all()
    assert (doubt_labels(features, labels, np.maximum(alone, 11)).doubt[:12] > 0).all()
