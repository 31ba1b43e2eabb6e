"""Every fault at every request of a run: once, for good, and several at a time."""

import itertools
import random

import pytest

from simulator import Aws

from . import catalogue
from .catalogue import KILLS, PASSING, REFUSALS
from .scenario import SEED
from .trial import KILLED, Trial, try_all


@pytest.fixture
def bystander(start):
    """Where redirects point. No request, and so no token, may reach it."""
    cloud = start(Aws())
    yield cloud
    assert not cloud.log


def test_a_fault_that_strikes_once(past, bystander):
    def attempt(case, root):
        name, (request, earlier) = case
        with Trial(past, root) as trial:
            rule = trial.cloud.inject(catalogue.make(name, trial, bystander), request, skip=earlier)
            result = trial.run(seconds=16)
            assert rule.hits, "the fault never struck"
            if name in PASSING:
                result.expect(0)
            trial.recover()

    try_all(itertools.product(PASSING + REFUSALS, past.requests), attempt)


def test_a_fault_that_lasts(past, bystander):
    def attempt(case, root):
        name, (request, earlier) = case
        # On a busy machine, a short deadline can pass before the request is made.
        for seconds in (2, 10):
            with Trial(past, root / str(seconds)) as trial:
                fault = catalogue.make(name, trial, bystander)
                rule = trial.cloud.inject(fault, request, skip=earlier, times=None)
                trial.run(seconds)
                trial.recover()
            if rule.hits:
                return
        raise AssertionError("the fault never struck")

    cases = itertools.product(PASSING + REFUSALS, past.requests)
    lasting = [(name, at) for name, at in cases if not catalogue.means_absent(name, at[0])]
    try_all(lasting, attempt)


def test_sigkill_loses_track_of_no_extra_tag(past, bystander):
    def attempt(case, root):
        name, (request, earlier), keeps_extras = case
        with Trial(past, root) as trial:
            trial.cloud.inject(catalogue.make(name, trial, bystander), request, skip=earlier)
            trial.run(seconds=60).expect(KILLED)
            trial.recover(keeps_extras)

    try_all(itertools.product(KILLS, past.requests, [True, False]), attempt)


def test_several_faults_in_one_run(past, bystander):
    def attempt(case, root):
        with Trial(past, root) as trial:
            for name, request, earlier, times in case:
                fault = catalogue.make(name, trial, bystander)
                trial.cloud.inject(fault, request, skip=earlier, times=times)
            trial.run(seconds=4)
            trial.recover()

    chance = random.Random(SEED)

    def draw():
        name, (request, earlier) = chance.choice(PASSING + REFUSALS), chance.choice(past.requests)
        return name, request, earlier, chance.randint(1, 4)

    cases = [[draw() for _ in range(4)] for _ in range(64)]
    cases = [[each for each in case if not catalogue.means_absent(*each[:2])] for case in cases]
    try_all(cases, attempt)
