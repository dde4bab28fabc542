"""Fits c_k = sigmoid(z_k / T_k + b_k), so that c_1 ... c_k is the chance that draft k survives."""

import torch
from torch import Tensor

from .acceptance import Outcomes

_N_BINS = 15
_TEMPERATURES = torch.logspace(-1, 1, 11, base=2).tolist()
_OFFSETS = torch.linspace(-0.3, 0.3, 7).tolist()
_MOST_BIAS = 8.0

Calibration = dict[str, list[float]]


def _error(predicted: Tensor, observed: Tensor, weights: Tensor) -> float:
    bins = (predicted * _N_BINS).long().clamp(max=_N_BINS - 1)
    gaps = torch.bincount(bins, (predicted - observed) * weights, _N_BINS)
    return float(gaps.abs().sum() / weights.sum().clamp(min=1e-9))


def _weights(outcomes: Outcomes) -> Tensor:
    """Steps start more often at hard tokens, so anchors count as often as they are visited."""
    return outcomes.is_in_reply * outcomes.visits[:, None]


def identity(n_drafts: int) -> Calibration:
    return {"temperature": [1.0] * n_drafts, "bias": [0.0] * n_drafts}


def expected_error(outcomes: Outcomes, calibration: Calibration) -> float:
    """The expected calibration error of survival, averaged over the drafts."""
    temperature, bias = torch.tensor([calibration["temperature"], calibration["bias"]])
    predicted = (outcomes.confidence / temperature + bias).sigmoid().cumprod(-1)
    errors = list(map(_error, predicted.T, outcomes.survival.T, _weights(outcomes).T))
    return sum(errors) / len(errors)


def _fit_one(z: Tensor, before: Tensor, observed: Tensor, weights: Tensor) -> tuple[float, float]:
    """Searches a grid of temperatures, each with biases around the one that gets the mean right."""
    candidates = [(1.0, 0.0)]
    for temperature in _TEMPERATURES:
        bias, stride = 0.0, _MOST_BIAS / 2
        while stride > 0.005:
            excess = (before * (z / temperature + bias).sigmoid() - observed) @ weights
            bias, stride = bias - stride * float(excess.sign()), stride / 2
        candidates += [(round(temperature, 4), round(bias + each, 4)) for each in _OFFSETS]
    return min(
        candidates, key=lambda c: _error(before * (z / c[0] + c[1]).sigmoid(), observed, weights)
    )


def fit(outcomes: Outcomes) -> Calibration:
    """Draft by draft, with the earlier ones fixed."""
    calibration = identity(0)
    before = torch.ones(len(outcomes.visits))
    columns = outcomes.confidence.T, outcomes.survival.T, _weights(outcomes).T
    for z, observed, weights in zip(*columns, strict=True):
        temperature, bias = _fit_one(z, before, observed, weights)
        before = before * (z / temperature + bias).sigmoid()
        calibration["temperature"].append(temperature)
        calibration["bias"].append(bias)
    return calibration
