"""Judging a given transform is a whole registration, which tests of other things can do without."""

import pytest

from medmeld.registration.estimate import Estimate


@pytest.fixture(autouse=True)
def given_transforms_are_not_judged(monkeypatch):
    monkeypatch.setattr("medmeld.registration.estimate.check", lambda _, transform: Estimate(transform, "given"))
