"""The supervised "auto" on dense rows, written from docs/auto-supervised.md with whole arrays."""

import numpy as np
from scipy.special import expit, softmax


def squared(scores, y):
    return y - scores, np.ones(1)


def quantile(scores, y):
    error = np.where(y > scores, 0.9, -0.1)
    return error, (1 - abs(error)) / abs(y - scores)


def poisson(scores, y):
    return y - np.exp(scores), np.exp(scores)


def log_loss(scores, y):
    if len(scores) == 1:
        return expit(-scores) if y else -expit(scores), expit(scores) * expit(-scores)
    chances = softmax(scores)
    return (np.arange(len(scores)) == y) - chances, chances * (1 - chances)


def rms(old, new, count):
    return np.sqrt(old**2 + (new**2 - old**2) / count)


class Errors:
    """The age t, the sizes sigma and gamma, and the limit on an error."""

    def __init__(self, link):
        self.link = link
        self.t = self.sigma = self.gamma = self.loud = self.quiet = self.last = self.clips = 0

    def see(self, errors, curvatures, scores, y, weight):
        """Return the share of the errors to believe."""
        error = size = np.abs(errors).max()
        if error and not self.link and curvatures[0] != 1:
            size = min(abs(y - scores[0]), 3 * self.sigma or np.inf)
        self.loud += ((min(size / self.sigma, 8) if self.sigma else 0) - self.loud) / 128
        if 8 * max(size, self.link) >= self.sigma:
            self.quiet = 0
        elif self.link or y != self.last:
            self.quiet += 1
        self.last = y
        if self.loud > 2 or self.quiet > np.clip(self.t / 2, 32, 4096):
            self.t = self.loud = self.quiet = self.clips = 0
        self.t = min(self.t + 1, 300_000)
        limit = max(min(8 * 2**self.clips, max(8, self.t**0.5 / 3)) * self.sigma, self.link)
        share = limit / size if size > limit > 0 else 1
        self.clips += share < 1 and 8 * 2**self.clips < self.t**0.5 / 3
        self.sigma = rms(self.sigma, share * size, self.t)
        error = max(share * error, 0.5 * (self.link and self.t == 1))
        self.gamma = rms(self.gamma, weight * error, self.t)
        return share


class Auto:
    """``kind`` is "eg", "gd", "unsigned", or a fixed magnitude."""

    def __init__(self, w, b, loss, kind="eg", intercept=True):
        self.w, self.b = np.array(w, float, ndmin=2), np.array(b, float, ndmin=1)
        self.loss, self.kind, self.intercept = loss, kind, intercept
        self.link, self.free = loss in (poisson, log_loss), kind != "unsigned"
        self.errors, self.r = Errors(self.link), np.zeros_like(self.w)
        self.c, self.s, self.trusted, self.n, self.due, self.low, self.high = np.zeros(
            (7, self.w.shape[1])
        )
        self.frequent = self.n > 0
        self.surveys = self.wait = self.typical = self.prior = 0
        self.profile = np.zeros(3)

    def survey(self, x, unit):
        t, centring = self.errors.t, self.intercept and self.free
        self.wait = int(min(t / 32, 128) * (self.surveys * (5**0.5 - 1) / 2 % 1))
        self.surveys += 1
        now = self.surveys
        self.due[x != 0] = np.minimum(np.maximum(self.due, now - 1) + 2, now + 128)[x != 0]
        frequent = np.where(self.frequent, self.due > now, self.due - now >= min(now / 2, 16))
        anew, self.frequent = frequent != self.frequent, frequent
        self.n[anew] = self.s[anew] = self.r[:, anew] = 0
        self.c[anew] = (x * frequent * centring)[anew]
        firsts, sums = [], np.zeros(3)
        for j in np.flatnonzero(frequent | (x != 0)):
            if frequent[j] == 0 and self.n[j] == 0:
                firsts.append(np.log(abs(x[j])))
            self.measure(j, x[j], frequent[j] and centring)
            if self.s[j]:
                largest = np.abs(self.w[:, j]).max()
                trusted = max(self.trusted[j], 3e-3 * abs(self.c[j]))
                if largest * trusted > unit > 0:
                    trusted = unit / largest
                self.trusted[j] = max(trusted, self.s[j])
                least = min(64 * (t + self.prior), 300_000) ** -0.5
                self.r[:, j] = np.maximum(self.r[:, j], least) * (self.r[:, j] > 0)
                sizes = np.abs(self.w[:, j]) * self.s[j]
                sums += 1, sizes.mean(), (sizes**2).mean()
        if firsts:
            newest = np.exp(np.mean(firsts))
            old = self.typical or newest
            self.typical = old * (newest / old) ** (1 / min(now, 32))
        count = min(now, max(32 / max(self.profile[0], 1), 1))
        self.profile[:2] += (sums - self.profile)[:2] / count
        self.profile[2] = rms(self.profile[2], sums[2] ** 0.5, count)

    def measure(self, j, x, centred):
        if self.n[j] % 32 == 0:
            self.low[j] = self.high[j] = x
        self.low[j], self.high[j] = min(self.low[j], x), max(self.high[j], x)
        self.n[j] += 1
        z, s, count = x - self.c[j], self.s[j], min(self.n[j], self.errors.t + 32)
        if s and self.n[j] > 2:
            z = np.clip(z, -32 * s, 32 * s)
        self.c[j] += centred * z / count
        if s:
            self.s[j] = rms(s, z, max(count - centred, 2))
            self.trusted[j] *= self.s[j] / s
        elif z:
            self.s[j] = self.trusted[j] = max(abs(z), self.typical * (not self.frequent[j]))
        middle = centred * (self.low[j] + self.high[j]) / 2
        reach = max(self.high[j] - middle, middle - self.low[j])
        if self.n[j] % 32 == 0 and 1e-9 * abs(middle) < reach:  # noqa: SIM102
            if 4 * reach < max(self.s[j], abs(middle - self.c[j])):
                self.c[j], self.s[j] = middle, reach
                self.trusted[j] = reach if self.n[j] <= 128 else self.trusted[j]

    def meet(self, z, g):
        new, far = (self.s == 0) & (z != 0), (self.s > 0) & (abs(z) > 8 * self.s)
        self.s[new] = np.maximum(abs(z), self.typical * ~self.frequent)[new]
        self.trusted[new] = np.maximum(self.s, 3e-3 * abs(self.c))[new]
        self.s[far] = np.minimum(np.maximum(2 * self.s, self.trusted), abs(z) / 8)[far]
        self.trusted = np.maximum(self.trusted, self.s)
        ready = ~self.frequent | (self.n >= np.log1p(self.profile[0]))
        given = (self.w != 0) | (self.frequent & (self.prior > 0))
        first = (1 + g[:, None] ** 2 + 300 * self.free * given) ** -0.5
        self.r = np.where((self.r == 0) & (abs(z) > 1e-9 * self.s) & ready, first, self.r)

    def learn(self, x, y, weight=1.0):
        scores = self.w @ x + self.b
        errors, h = self.loss(scores, y)
        if self.surveys == 0 and self.free:
            if scores.any():
                self.prior = 300
            elif self.intercept and not self.link:
                self.b, errors = y - scores, errors * 0
        share = self.errors.see(errors, h, scores, y, weight)
        t, gamma = self.errors.t, self.errors.gamma
        unit = 3 if self.link else self.errors.sigma
        if t == 1:
            self.gain, self.wait, self.prior = 1, 0, self.prior * (self.surveys == 0)
        self.wait -= 1
        if self.wait < 0:
            self.survey(x, unit)
        if gamma == 0:
            return scores
        z, g = x - self.c, share * weight * errors / gamma
        self.meet(z, g)
        k, total, norm = max(self.profile[0], 1), *self.profile[1:]
        s, trusted = (np.where(self.s > 0, scale, np.inf) for scale in (self.s, self.trusted))
        growth, most = 0.78 if self.link else 1.56, 100 * unit / t**0.5
        if self.kind == "gd":
            slope = self.gain * (0.1 * unit + 0.58 * norm) / k**0.5 / trusted
        elif self.kind in ("eg", "unsigned"):
            floor = self.gain * (0.1 * unit / k**0.5 + 0.58 * total / k)
            slope = growth * abs(self.w) + floor / trusted
        else:
            slope = growth * (abs(self.w) + 2 * self.kind)
        top = 3 / np.maximum(abs(g[:, None]), 1e-300)
        d = np.minimum(slope, most / s) * np.clip(self.r * z / s, -top, top)
        d0 = self.intercept * min(0.3 * (unit + norm), most) / (t + self.prior) ** 0.5
        if self.link:
            h = np.maximum(h, abs(errors) / (3 + np.maximum(-np.sign(errors) * scores, 0)))
        C = (d @ z + d0) * h * weight / gamma
        size = np.minimum(1 / np.hypot(1, C), share) * weight * errors / gamma
        if norm:
            agreement = g @ np.clip(self.w @ z / norm, -8, 8)
            least = 1 / 1.8 if self.kind == "gd" else 0.2
            self.gain = np.clip(self.gain * (1 + 0.2 * agreement / t**0.5), least, 1.8)
        self.w = self.w + size[:, None] * d
        self.b = self.b + size * (d0 - d @ self.c)
        if not self.free:
            self.w, self.b = np.maximum(self.w, 0), np.maximum(self.b, 0)
        self.r *= np.maximum(1 - (g[:, None] * self.r * z / s) ** 2 / 2, 0.5)
        return scores


class AutoNormalized:
    """One output whose halves sum to ``total``. Any intercept is an input of 1."""

    def __init__(self, n, loss, total, signed):
        self.loss, self.total, self.signed = loss, total, signed
        self.logs, self.errors, self.spread = np.zeros(n), Errors(loss is log_loss), 0

    def learn(self, x, y, weight=1.0):
        halves = np.exp([self.logs, -self.logs]) * [[1], [self.signed]]
        positive, negative = self.total * halves / halves.sum()
        score = (positive - negative) @ x
        errors, h = self.loss(np.array([score]), y)
        share = self.errors.see(errors, h, [score], y, weight)
        reach = abs(x).max() if self.signed else np.ptp(x) / 2
        self.spread = rms(self.spread, min(reach, 8 * self.spread or np.inf), self.errors.t)
        if reach and self.errors.gamma:
            rate = 3 * weight / (self.spread * self.errors.gamma * self.errors.t**0.5)
            C = rate * h[0] * max((positive + negative) @ x**2 - score**2 / self.total, 0)
            step = min(1 / np.hypot(1, C), share) * rate * errors[0]
            self.logs += np.clip(step, -1 / reach, 1 / reach) * x
        return np.array([score])
