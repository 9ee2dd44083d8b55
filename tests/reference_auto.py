"""The supervised "adagrad" on dense rows, with whole arrays. See docs/supervised-method.md."""

import numpy as np
from scipy.special import expit, softmax

GOLDEN = (5**0.5 - 1) / 2


def squared(scores, y):
    return y - scores, np.ones(1)


def quantile(scores, y):
    error = np.where(y > scores, 0.9, -0.1)
    return error, (1 - abs(error)) / abs(y - scores)


class Poisson:
    """After 16 rows, a rate is at most 4 times the largest count so far."""

    def __init__(self):
        self.counts = []

    def rate(self, scores):
        return np.minimum(np.exp(scores), 4 * max(1, *self.counts) if self.counts[15:] else np.inf)

    def __call__(self, scores, y):
        return y - self.rate(scores), self.rate(scores)


def log_loss(scores, y):
    if len(scores) == 1:
        return expit(-scores) if y else -expit(scores), expit(scores) * expit(-scores)
    chances = softmax(scores)
    return (np.arange(len(scores)) == y) - chances, chances * (1 - chances)


def rms(old, new, count):
    return np.sqrt(old**2 + (new**2 - old**2) / count)


def gap(age, count):
    return int(min(age / 32, 128) * (count * GOLDEN % 1))


class Errors:
    """The age t, the sizes sigma and gamma, and the limit on an error."""

    def __init__(self, link):
        self.link = link
        self.t = self.sigma = self.gamma = self.surge = self.calm = self.last = self.clips = 0

    @property
    def unit(self):
        return 3 if self.link else self.sigma

    def see(self, errors, curvatures, scores, y, weight):
        """Return the share of the errors to believe."""
        error = size = np.abs(errors).max()
        if error and not self.link and curvatures[0] != 1:
            size = min(abs(y - scores[0]), 3 * self.sigma or np.inf)
        self.surge += ((min(size / self.sigma, 8) if self.sigma else 0) - self.surge) / 64
        if 8 * max(size, self.link) >= self.sigma:
            self.calm = 0
        elif self.link or y != self.last:
            self.calm += 1
        self.last, self.calmed = y, self.calm > np.clip(self.t / 2, 32, 4096)
        if self.surge > 1.6 or self.calmed:
            self.t = self.surge = self.calm = self.clips = 0
        self.t = min(self.t + 1, 300_000)
        most = max(8, 0.42 * self.t**0.5)
        limit = max(min(8 * 2**self.clips, most) * self.sigma, self.link)
        self.believed = share = limit / size if size > limit > 0 else 1
        self.clips += share < 1 and 8 * 2**self.clips < most
        self.sigma = rms(self.sigma, share * size, self.t)
        error = max(share * error, 0.5 * (self.link and self.t == 1))
        self.gamma = rms(self.gamma, weight * error, self.t)
        return share


class Columns:
    """The centres c and the scales s. A scale is 0 until there is one."""

    def __init__(self, n, centring):
        self.centring = centring
        self.c, self.s, self.n, self.due, self.low, self.high, self.narrow = np.zeros((7, n))
        self.frequent = self.n > 0
        self.age = self.wait = self.surveys = self.typical = self.k = 0

    def standard(self, x):
        return (x - self.c) / np.where(self.s > 0, self.s, np.inf)

    def first_scale(self, z):
        return np.maximum(abs(z), np.where(self.c != 0, 1e-9 * abs(self.c), self.typical))

    def sample(self):
        return max(32 / max(self.k, 1), 1)

    def see(self, x):
        """Return the columns that have become frequent, or ceased to be."""
        z = x - self.c
        far = np.where(abs(self.standard(x)) > 8, np.minimum(2 * self.s, abs(z) / 8), self.s)
        self.s = np.where((self.s == 0) & (z != 0), self.first_scale(z), far)
        self.age, self.wait = self.age + 1, self.wait - 1
        if self.wait >= 0:
            return []
        self.wait, now = gap(self.age, self.surveys), self.surveys + 1
        self.due[x != 0] = np.minimum(np.maximum(self.due, now - 1) + 2, now + 128)[x != 0]
        leads = (x != 0) & (self.due - now >= min(now / 2, 16))
        frequent = np.where(self.frequent, self.due > now, leads)
        anew, self.frequent, self.surveys = frequent != self.frequent, frequent, now
        self.s[anew & (self.n == 0)] = 0
        self.n[anew], self.c[anew] = 0, (x * frequent * self.centring)[anew]
        firsts, present = x[~frequent & (x != 0) & (self.n == 0)], frequent | (x != 0)
        for j in np.flatnonzero(present):
            self.measure(j, x[j], bool(frequent[j] and self.centring))
        if len(firsts):
            newest = np.exp(np.log(abs(firsts)).mean())
            old = self.typical or newest
            self.typical = old * (newest / old) ** (1 / min(now, 32))
        self.k += (np.sum(present & (self.s > 0)) - self.k) / min(now, self.sample())
        return anew

    def measure(self, j, x, centred):
        self.n[j] = n = min(self.n[j] + 1, self.age + 32)
        if n % 32 == 1:
            self.low[j] = self.high[j] = x
        self.low[j], self.high[j] = min(self.low[j], x), max(self.high[j], x)
        z, s = x - self.c[j], self.s[j]
        if s:
            z = np.clip(z, -32 * s, 32 * s) if n > 2 else z
            self.s[j] = rms(s, z, max(n - centred, 2))
        elif z:
            self.s[j] = self.first_scale(z)[j]
        self.c[j] += centred * z / n
        if n % 32 == 0 and self.s[j]:
            middle = centred * (self.low[j] + self.high[j]) / 2
            reach = max(self.high[j] - middle, middle - self.low[j])
            self.narrow[j] = (self.narrow[j] + 1) * (1e-9 * abs(middle) < reach < self.s[j] / 4)
            if self.narrow[j] >= min(n / 64, 16):
                self.c[j], self.s[j], self.narrow[j] = middle, reach, 0


class Tracker:
    """``kind`` is "eg", "gd", "unsigned", or a fixed magnitude. ``w`` ends with the intercept."""

    def __init__(self, w, loss, kind="eg", intercept=True):
        self.w = np.array(w, float, ndmin=2)
        self.loss, self.kind, self.intercept = loss, kind, intercept
        self.link, self.free = loss not in (squared, quantile), kind != "unsigned"
        self.errors = Errors(self.link)
        self.columns = Columns(self.w.shape[1] - 1, intercept and self.free)
        self.prior = 300 * (self.free and self.w.any())
        self.r = (self.w[:, :-1] != 0) * self.free / 300**0.5
        self.gain, self.wait, self.count, self.total, self.norm, self.carried = 1, 0, 0, 0, 0, 0
        self.strikes = np.zeros(self.w.shape[1] - 1)

    def published(self):
        return self.w

    def forget(self, j):
        self.w[:, -1] += self.w[:, j] * self.columns.c[j]
        self.w[:, j] = self.r[:, j] = self.columns.s[j] = self.columns.wait = 0
        self.columns.n[j] = 1

    def learn(self, x, y, weight=1.0):
        """Return the scores from before the step. A row with an odd cell takes none."""
        columns, w = self.columns, self.published()
        known = np.where(columns.frequent, columns.n, columns.surveys) >= 16
        far = (x != 0) & (abs(columns.standard(x)) > 100) & known
        noise = abs(w[:, :-1]) * columns.s <= np.minimum(8 * self.r, 0.4) * self.errors.unit
        if far.any() and self.free and noise[:, far].all():
            scores = w @ np.r_[np.where(far, columns.c, x), 1]
            self.strikes += far
            for j in np.flatnonzero(self.strikes == 3):
                self.strikes[j] = 0
                self.forget(j)
        else:
            scores = w @ np.r_[x, 1]
            self.step(x, y, weight)
        return scores

    def slopes(self, unit):
        columns, classes = self.columns, len(self.w) > 1
        k, growth = max(columns.k, 1), 1.5 if self.link else 2.3
        if self.kind == "gd":
            floor, growth = (0.2 * unit + 0.55 * self.norm) / k**0.5, 0
        elif self.kind not in ("eg", "unsigned"):
            return growth * (abs(self.w[:, :-1]) + 2 * self.kind)
        elif self.link:
            floor = 0.2 * unit / k**0.5 + 0.55 * self.total / k
        else:
            floor = (0.2 * unit + self.total) / k
        f, most = (
            max(1 - columns.frequent.sum() / k, 0),
            max(self.gain * (10 if classes and growth else 1.5), 0.6),
        )
        rare = (1 - f**2) * self.gain + f**2 * most
        floors = floor * np.where(columns.frequent, self.gain * (columns.n > 4), rare)
        return growth * abs(self.w[:, :-1]) + floors / np.where(columns.s > 0, columns.s, np.inf)

    def step(self, x, y, weight):
        columns, scores, classes = self.columns, self.w @ np.r_[x, 1], len(self.w)
        errors, h = self.loss(scores, y)
        if self.errors.t == self.prior == 0 and self.free and self.intercept and not self.link:
            self.w[:, -1], errors = y, errors * 0
        share = self.errors.see(errors, h, scores, y, weight)
        t, gamma, unit = self.errors.t, self.errors.gamma, self.errors.unit
        if t == 1:
            self.gain, self.wait, columns.age, columns.wait = 1, 0, 0, 0
        self.r[:, columns.see(x)] = 0
        z, u = x - columns.c, columns.standard(x)
        self.wait -= 1
        if self.wait < 0:
            self.wait, self.count = gap(t, self.count), self.count + 1
            v, count = abs(self.w[:, :-1]) * columns.s * (z != 0), min(self.count, columns.sample())
            self.total += (v.sum() / classes - self.total) / count
            self.norm = rms(self.norm, np.linalg.norm(v) / classes**0.5, count)
        self.prior = max(self.prior - 1, 0)
        if gamma == 0:
            return
        least = 0.02 * self.errors.sigma * (classes > 8)
        for c in np.flatnonzero((-least < errors) & (errors < 0)):
            steps, self.carried = divmod(self.carried - errors[c], least)
            errors[c], h[c] = -least * steps, least
        g, youth = share * weight * errors[:, None] / gamma, min(t + self.prior, 10_000) ** -0.5
        seen = max(1.25 / self.errors.sigma, 1) if self.link else 1
        r = np.where(self.r > 0, self.r, (seen**2 + g**2 + self.prior) ** -0.5)
        theta = np.clip(g * r * u, -2.4, 2.4)
        d = self.slopes(unit) * theta
        d0 = self.intercept * (1 if classes > 1 else 0.3) * (unit + self.norm) * youth * g[:, 0]
        if self.link:
            wrong = np.maximum(-np.sign(errors) * scores, 0)
            if classes > 1:
                wrong = np.log(np.maximum(errors**2 / (h + 1e-17), 1))
            h = np.maximum(h, abs(errors) / (4 + wrong))
        if self.loss is quantile:
            recent = unit * (self.errors.surge + max(1 - t / 64, 0))
            h = np.maximum(h, 0.9 / np.maximum(recent, abs(y - scores)))
        C = (d @ z + d0) * h / np.where(errors, share * errors, np.inf)
        if self.norm:
            agreement = g[:, 0] @ np.clip(self.w[:, :-1] @ z / self.norm, -8, 8)
            lowest = 0.55 if self.kind == "gd" else 0.06
            self.gain = np.clip(self.gain * (1 + 0.25 * agreement * youth), lowest, 1.6)
        kept = np.minimum(1 / np.hypot(1, C) / share, 1)
        self.w += kept[:, None] * np.c_[d, d0 - d @ columns.c]
        self.w = self.w if self.free else np.maximum(self.w, 0)
        r = np.maximum(
            r * np.maximum(1 - theta**2 / 2, 0.5), min(64 * (t + self.prior), 1e4) ** -0.5
        )
        self.r = np.where((abs(u) > 1e-9) & (abs(g) > 1e-50), r, self.r)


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
        shares, middle = (positive + negative) / self.total, score / self.total * (not self.signed)
        spread = 30 * shares @ abs(x - middle)
        cut = np.clip(x, min(middle - spread, 0), max(middle + spread, 0))
        reach = abs(cut).max() if self.signed else np.ptp(cut) / 2
        believed = min(reach, 8 * self.spread or np.inf)
        self.spread = rms(self.spread, believed, (self.errors.t + 5) / 6)
        if reach and self.errors.gamma:
            rate = 3 * weight / (self.spread * self.errors.gamma * self.errors.t**0.5)
            C = rate * h[0] * max((positive + negative) @ (x * cut) - score**2 / self.total, 0)
            step = min(1 / np.hypot(1, C), share) * rate * errors[0]
            self.logs += np.clip(step, -1 / reach, 1 / reach) * cut
        return np.array([score])
