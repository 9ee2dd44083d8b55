"""The mixture's rule, slowly, from the equations in docs/methods/mixture.md."""

import copy

import numpy as np


class Copy:
    """Keeps R and V themselves, where the package keeps R/sqrt(V) and sqrt(V)."""

    def __init__(self, n, memory, rate, by_scale):
        self.R, self.V = np.zeros(n), np.zeros(n)
        self.keep, self.rate, self.by_scale = 1 - 1 / memory, rate, by_scale

    def shares(self, x, prior):
        awake, judged = ~np.isnan(x), self.V > 0
        root = np.sqrt(np.where(judged, self.V, 1))
        w = np.exp(np.clip(self.rate * self.R / root, -60, 60)) / (root if self.by_scale else 1)
        w[~judged] = w[awake & judged].mean() if (awake & judged).any() else 1
        w = w * prior * awake
        return w / w.sum()

    def learn(self, x, y, prior, quantile):
        awake = ~np.isnan(x)
        w, x, R, V = self.shares(x, prior)[awake], x[awake], self.R[awake], self.V[awake]
        p = w @ x
        if np.ptp(x) == 0 or not 1e-9 < abs(p - y) / np.abs(p - x).max() < 1e9:
            return
        r = (p - x) * (p - y if quantile is None else (p > y) - quantile)
        m = w @ np.where(V > 0, np.minimum(np.abs(r), 3 * np.sqrt(V)), np.abs(r))
        V = np.where(V > 0, V, (w @ np.sqrt(V) + m) ** 2)
        r = np.clip(r, -3 * np.sqrt(V), 3 * np.sqrt(V))
        self.R[awake] = self.keep * R + r
        self.V[awake] = self.keep * V + r**2 + np.minimum((m / 1000) ** 2, 9 * V)


def believed(X, y):
    """Return the labels as they count in the labels' range."""
    labels = [y[0]]
    for x, label in zip(X[1:], y[1:], strict=True):
        low, high = min(labels), max(labels)
        foreseen = np.nanmin(np.abs(x - label)) <= max(low - label, label - high) / 2
        free = foreseen or low == high
        labels.append(label if free else np.clip(label, 2 * low - high, 2 * high - low))
    return np.array(labels)


def without_wild(x, labels, trust=1):
    if not len(labels):
        labels = np.nanmedian(x, keepdims=True)
    radius = np.ptp(labels) / 2
    distance = np.abs(x - labels.min() - radius)
    most = np.sort(distance)[(np.sum(~np.isnan(x)) - 1) // 2]
    return np.where(distance > 20 * trust * (radius + most), np.nan, x)


def blend(x, copies, top, prior):
    """Return the experts' shares, and the forecast of each copy."""
    each = np.array([c.shares(x, prior) for c in copies])
    issued = each @ np.nan_to_num(x)
    return top.shares(issued, 1) @ each, issued


def mixture_shares(X, y, quantile=None, delay=1):
    """Return the shares behind each row's forecast. Some expert must be awake in each row."""
    n = X.shape[1]
    settings = (4, 1), (64, 1), (1024, 4), (16384, 0.5)
    copies = [Copy(n, max(memory, 4 * delay), rate, True) for memory, rate in settings]
    top, penalty, count = Copy(4, max(1024, 4 * delay), 1, False), np.zeros(n), np.zeros(n)
    past, results, labels = [], [], believed(X, y)
    for t, x in enumerate(X):
        prior = np.exp(-4 * penalty)
        past.append(copy.deepcopy((copies, top, prior)))
        known = max(0, t + 1 - delay)
        heard = np.where(np.isnan(X[:known]).all(axis=0), np.nan, x)
        heard = x if np.isnan(heard).all() else heard
        wild = np.isnan(without_wild(heard, labels[:known]))
        share = blend(heard, *past[known])[0][wild].sum()
        trust = np.clip(np.sqrt(share / max(1 - share, 1e-9)), 1, 1000)
        shares, issued = blend(without_wild(heard, labels[:known], trust), *past[known])
        results.append(shares)

        for c in copies:
            c.learn(without_wild(x, labels[: t + 1]), y[t], prior, quantile)
        top.learn(issued, y[t], 1, quantile)
        if np.ptp(labels[: t + 1]) > 0:
            awake, errors = ~np.isnan(x), np.abs(x - y[t])
            ratio = errors / (np.ptp(labels[: t + 1]) + np.nanmin(errors))
            count += awake
            excess = np.log(np.clip(ratio[awake], 1, np.exp(10)))
            penalty[awake] += (excess - penalty[awake]) / np.minimum(count[awake], 64)
    return np.array(results)
