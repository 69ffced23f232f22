"""The weighted consensus: the vote and its two rules. Classes are indices into the last axis."""

import numpy as np

from groundglass.arrays import Array

ROUNDING = 1e-6


def vote(members: Array, weights: Array, positive: int) -> Array:
    """Each class's share of the weight, from images × members × classes probabilities."""
    ballots = np.eye(members.shape[-1])[heaviest(members, positive)]
    return np.asarray(np.einsum("imc,m->ic", ballots, weights / weights.sum()))


def heaviest(shares: Array, positive: int) -> Array:
    """Rule 1: the heaviest class wins, and a tie goes to the positive class."""
    return np.where(shares[..., positive] >= shares.max(axis=-1) - ROUNDING, positive, shares.argmax(axis=-1))


def reaching(shares: Array, chosen: int, threshold: float, positive: int) -> Array:
    """Rule 2: the chosen class wins if it reaches the threshold; otherwise rule 1 decides among the others."""
    others = np.where(np.arange(shares.shape[-1]) == chosen, -1, shares)
    return np.where(shares[..., chosen] >= threshold - ROUNDING, chosen, heaviest(others, positive))


def log_odds(probabilities: Array, positive: int) -> Array:
    """The other classes are summed, since 1 − p has lost its precision when p is near 1."""
    own, others = probabilities[..., positive], np.delete(probabilities, positive, axis=-1).sum(axis=-1)
    return np.asarray(np.log(np.maximum(own, 1e-9) / np.maximum(others, 1e-9)))
