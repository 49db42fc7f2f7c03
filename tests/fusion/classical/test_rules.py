"""Fusion rules, beside their formulas."""

import numpy as np
import pytest

from medmeld.fusion.classical import activity, papcnn, pcnn_rules, rules
from medmeld.fusion.classical.rules import BandPair
from tests.fusion.classical.samples import A, B, around


def fused(rule, a, b, lows=None):
    bands = BandPair(a, b, (a, b), lows and BandPair(*lows, (a, b)))
    return rule.apply(bands, rule.fit([bands]))


SELECTIONS = {
    "energy": rules.choose_max(activity.local_energy),
    "majority": rules.MAJORITY,
    "contrast": rules.CONTRAST,
    "variable weights": rules.VARIABLE_WEIGHTS,
    "earliest": pcnn_rules.earliest_firing(),
    "earliest by squares": pcnn_rules.earliest_firing(activity.variation_in_squares),
    "cortical": pcnn_rules.CORTICAL,
    "frequency-linked": pcnn_rules.FREQUENCY_LINKED,
    "most firings": pcnn_rules.MOST_FIRINGS,
    "dual channel": pcnn_rules.DUAL_CHANNEL,
    "adaptive": papcnn.MOST_FIRINGS,
}


@pytest.mark.parametrize("rule", SELECTIONS.values(), ids=SELECTIONS)
def test_a_selection_takes_each_coefficient_from_whichever_source_is_strong_there(rule):
    left = np.arange(A.shape[1]) < 13
    a, b = A * np.where(left, 0.3, 1e-4).astype(np.float32), B * np.where(left, 1e-4, 0.3).astype(np.float32)
    result = fused(rule, a, b)
    assert ((result == a) | (result == b)).all()
    assert (result == a)[:, :10].mean() > 0.95
    assert (result == b)[:, 16:].mean() > 0.95


def test_a_faint_band_does_not_rival_a_strong_one():
    np.testing.assert_array_equal(fused(pcnn_rules.earliest_firing(), A / 1000, B), B)


def test_neurons_that_fire_together_give_the_anatomical_coefficient():
    np.testing.assert_array_equal(fused(pcnn_rules.earliest_firing(), A, -A), A)


@pytest.mark.parametrize(
    "rule", [rules.weighted_average(activity.receptive_field), rules.DEVIATION_AND_ENERGY, rules.RARITY]
)
def test_a_blend_lies_between_its_sources_whichever_comes_first(rule):
    result = fused(rule, A, B)
    assert ((result - A) * (result - B)).max() < 1e-6
    np.testing.assert_allclose(fused(rule, B, A), result, atol=1e-5)


def test_a_rare_value_outweighs_a_common_one():
    a, b = np.full_like(A, 0.5), np.abs(B)
    a[5, 5] = 2
    result = fused(rules.RARITY, a, b)
    share_of_a = (result - b) / (a - b)
    assert share_of_a[5, 5] > 0.5 > np.median(share_of_a)


def test_contrast_favours_detail_on_the_darker_ground():
    np.testing.assert_array_equal(fused(rules.CONTRAST, 2 * A, A, (np.ones_like(A), np.zeros_like(A))), A)


def test_the_majority_rule_goes_by_five_of_nine_neighbours():
    votes = around(np.abs(around(A)).max(axis=(0, 1)) > np.abs(around(B)).max(axis=(0, 1))).sum(axis=(0, 1))
    np.testing.assert_array_equal(fused(rules.MAJORITY, A, B), np.where(votes >= 5, A, B))


def test_bands_that_are_alike_are_blended_and_the_rest_chosen_between():
    weight = np.full_like(A, 0.25)
    np.testing.assert_allclose(rules.blend_where_similar(A, 2 * A, weight), 1.75 * A, atol=1e-6)
    np.testing.assert_array_equal(rules.blend_where_similar(A, 4 * A, weight), 4 * A)
    np.testing.assert_array_equal(rules.blend_where_similar(-2 * A, A, weight), -2 * A)


@pytest.mark.parametrize("b", [A / 2, -3 * A, A + B])
def test_principal_weights_are_the_leading_eigenvector(b):
    weights = np.abs(np.linalg.eigh(np.cov(A.ravel(), b.ravel()))[1][:, -1])
    expected = (weights[0] * A + weights[1] * b) / weights.sum()
    np.testing.assert_allclose(fused(rules.PRINCIPAL_COMPONENT, A, b), expected, atol=1e-5)
