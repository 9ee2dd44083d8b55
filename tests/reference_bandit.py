"""The bandit's model and rule, slowly, from the equations in docs/methods/bandit.md."""

from collections import defaultdict

import numpy as np

TAUS = 8 / 4.0 ** np.arange(8)


class Moments:
    def __init__(self):
        self.rows = self.centre = self.gap = self.square = self.clock = 0.0

    @property
    def scale(self):
        return self.square / self.gap if self.gap else 0.0

    def deviation(self, x):
        return np.clip(x - self.centre, *np.array([-8, 8]) * (self.scale or np.inf))

    def observe(self, x):
        self.centre = self.centre if self.rows else x
        a, rate = self.deviation(x), 8 / (self.rows + 8)
        self.rows, self.centre = self.rows + 1, self.centre + rate * a
        self.gap += rate * (abs(a) - self.gap)
        self.square += rate * (a * a - self.square)
        return a


class Filter:
    """A cell is a name, a key, a value and a clock."""

    def __init__(self, stamps):
        self.weights, self.stamps = defaultdict(lambda: np.zeros(2)), stamps
        self.taus, self.fits = {}, defaultdict(lambda: np.zeros(8))

    def terms(self, context, action, usual):
        """Return matrices of z, b, n and p, with a row for each cell of the action."""

        def term(x, a):
            b, n = self.weights[x[0], a[0]] / (1 + x[3] - self.stamps[x[0], a[0]])
            tau = self.taus.get((x[1], a[1]), usual)
            return x[2] * a[2], b, n, tau / (1 + tau * n)

        return np.transpose([[term(x, a) for x in context] for a in action], (2, 0, 1))

    def learn(self, context, action, y, is_logistic, refit):
        usual = 10 / len(context) / (len(action) - 1)
        z, b, n, p = self.terms(context, action, usual)
        score, noise = np.sum(z * p * b), 4
        error = y - score
        if is_logistic:
            chance = 1 / (1 + np.exp(-score / np.sqrt(1 + np.pi / 8 * np.sum(p * z * z))))
            noise = 1 / max(chance * (1 - chance), 0.3 * abs(y - chance))
            error = noise * (y - chance)
        gain = z / (noise + np.sum(p * z * z) - p * z * z)
        B, N = b + gain * (error + z * p * b), n + gain * z
        for i, j in np.ndindex(z.shape):
            (x, x_key, *_), (a, a_key, *_), k = context[j], action[i], (i, j)
            old, new = TAUS / (1 + TAUS * n[k]), TAUS / (1 + TAUS * N[k])
            cost = (N[k] - n[k]) * np.sqrt(old * new)
            self.fits[x_key, a_key] += new * B[k] ** 2 - old * b[k] ** 2 - cost
            self.weights[x, a] = np.array([B[k], N[k]]) / (1 + (N[k] - n[k]) / 1000)
        for pair in [(x[1], a[1]) for x in context for a in action] if refit else ():
            odds = np.exp((self.fits[pair] - self.fits[pair].max()) / 2)
            self.taus[pair] = np.exp(np.average(np.log(TAUS), 0, odds * TAUS / (usual + TAUS) ** 2))
        return noise


class Bandit:
    """Contexts and the features of actions are dicts of numbers and strings."""

    def __init__(self):
        self.columns, self.stamps = defaultdict(Moments), defaultdict(float)
        self.linear, self.logistic = Filter(self.stamps), Filter(self.stamps)
        self.rewards, self.values, self.last = Moments(), set(), {}
        self.live, self.tick = 1.0, 0.0

    @property
    def unit(self):
        return np.sqrt(self.rewards.square) / 2

    @property
    def is_logistic(self):
        return len(self.values) == 2

    def cells(self, side, row, learn):
        constant = self.columns[side]
        constant.clock += learn * self.tick
        cells = [(1, 1, 1.0, constant.clock)]
        for key, value in row.items():
            name, x = ((key, value), 1.0) if isinstance(value, str) else (key, value)
            column = self.columns[side, name]
            if learn:
                column.observe(x)
                column.clock += self.tick
            if column.scale:
                cells.append((name, key, column.deviation(x) / column.scale, column.clock))
            if column.rows < self.rewards.rows or not column.scale:
                cells.append(((name, "flag"), (key, "flag"), 1.0, column.clock))
        return cells

    def action(self, label, features, learn):
        constant, *rest = self.cells("action", features, learn)
        return [constant, (("label", label), "label", 1.0, 0), *rest]

    def learn(self, x, label, y, features):
        self.values.add(y)
        a = self.rewards.observe(y)
        target, t, noise = a / self.unit if self.unit else 0.0, self.rewards.rows, 4
        refit = t % min(1 + t // 31, 31) == 0
        row = self.cells("context", x, True), self.action(label, features, True)
        if len(self.values) == 2:
            noise = self.logistic.learn(*row, y == max(self.values), True, refit)
        if self.unit:
            self.linear.learn(*row, target, False, refit)
            self.stamps |= {(c[0], a[0]): c[3] for c in row[0] for a in row[1]}
            self.tick = 1 / (noise * 400 * self.live)
        if label in self.last:
            self.live += 8 / (t + 8) * (t - self.last[label] - self.live)
        self.last[label] = t

    def judge(self, x, allowed, epsilon):
        """Return the expected rewards and the probabilities."""
        context, found = self.cells("context", x, False), []
        for label, features in allowed.items():
            action = self.action(label, features, False)
            usual = 10 / len(context) / (len(action) - 1)
            serving = self.logistic if self.is_logistic else self.linear
            z, b, _, p = serving.terms(context, action, usual)
            width = np.linalg.norm((abs(z) * np.sqrt(p)).sum(axis=1)[1:])
            found.append((np.sum(z * p * b), width))
        scores, widths = np.transpose(found)
        low, high = min(self.values, default=0), max(self.values, default=0)
        rewards = np.clip(self.rewards.centre + self.unit * scores, low, high)
        if self.is_logistic:
            rewards = low + (high - low) / (1 + np.exp(-scores))
        q, K = scores + 1.75 * widths, len(scores)
        p = 1 / (1 + K * np.minimum(2000 * (q.max() - q) / widths, 100))
        return rewards, (1 - epsilon) * p / p.sum() + epsilon / K
