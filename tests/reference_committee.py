"""The supervised "auto" on dense rows, with every member kept whole, and no running moments."""

import numpy as np
from reference_auto import GOLDEN, Tracker, quantile


class LeastSquares:
    def __init__(self, n, link, intercept):
        self.link, self.intercept, self.seen, self.wait = link, intercept, 0, 0
        self.taken = np.zeros(n, bool)
        self.restart()

    def least_gap(self):
        return min(0.02 * self.seen, 0.1 * (self.taken.sum() + 1) ** 2)

    def restart(self):
        self.w, self.tau = np.zeros((1, len(self.taken) + 1)), np.zeros(len(self.taken))
        self.rows, self.life, self.noise, self.due = [], 0, 0, self.least_gap()

    def is_sampled(self):
        self.seen, self.life, self.wait = self.seen + 1, self.life + 1, self.wait - 1
        if self.wait >= 0:
            return False
        n = self.taken.sum() + 1
        self.gap = np.clip(self.seen / (48 * n) - 1, 0, n * n // 300)
        self.wait = int((2 * self.gap + 1) * (self.seen * GOLDEN % 1))
        return True

    def add(self, x, response, h, weight):
        weight *= (self.gap + 1) * (self.life**0.5 if self.link else 1)
        self.rows.append(np.r_[weight, h, response, x])
        if self.life >= self.due:
            growth = min(0.02 * (1 + self.life / (8 * (self.taken.sum() + 1))), 0.1)
            self.due = self.life + max(growth * self.life, self.least_gap())
            self.solve()

    def moments(self):
        table = np.array(self.rows)
        weights, data = table[:, 0] * table[:, 1], table[:, 2:]
        means = np.average(data, 0, weights) * self.intercept
        moments = (data - means).T * weights @ (data - means) / weights.sum()
        return means, moments, table[:, 0].sum() / weights.sum()

    def solve(self):
        (means, moments, flatness), rows, own = self.moments(), len(self.rows), self.taken
        varies = moments.diagonal() > 1e-18 * means**2
        scales = np.where(varies, moments.diagonal(), np.inf) ** 0.5
        scales[0] = 3 if self.link else scales[0]
        kept, d = np.r_[True, own], max(own.sum(), 1)
        C = (rows * moments / np.outer(scales, scales))[np.ix_(kept, kept)]
        noise = max(self.noise, flatness / 9) if self.link else self.noise or 1
        ridge = np.maximum(noise / np.where(self.tau, self.tau, 1 / d)[own], 1e-10 * rows)
        P = np.linalg.inv(C[1:, 1:] + np.diag(ridge))
        w, used = P @ C[1:, 0], np.maximum(1 - P.diagonal() * ridge, 0)
        residuals = C[0, 0] - 2 * w @ C[1:, 0] + w @ C[1:, 1:] @ w
        self.noise = (residuals + 0.1) / (max(rows - used.sum() - self.intercept, 0) + 0.1)
        self.tau[own] = (w**2 + 0.5 * (w @ w + 1 / d) / (used.sum() + 1)) / (used + 0.5)
        self.w[0, :-1][own] = w * np.nan_to_num(scales[0], posinf=0) / scales[1:][own]
        self.w[0, -1] = means[0] - self.w[0, :-1] @ means[1:]

    def forget(self, j):
        mean = self.moments()[0][1 + j]
        self.w[0, -1] += self.w[0, j] * mean
        self.w[0, j] = self.tau[j] = 0
        for row in self.rows:
            row[3 + j] = mean


class Committee(Tracker):
    """``seats`` says which of the tracker, its average and least squares have a share."""

    def __init__(self, w, loss, kind="eg", intercept=True, seats=None):
        super().__init__(w, loss, kind, intercept)
        solves = self.free and loss is not quantile and len(self.w) == 1
        self.seats = np.array(seats or [1, 1, solves], float)
        self.shares = self.seats * [1, 1, not self.prior]
        self.shares /= self.shares.sum()
        self.average, self.rows, self.variance, self.out = self.w.copy(), self.prior, 0, np.zeros(3)
        self.least_squares = LeastSquares(self.w.shape[1] - 1, self.link, intercept)

    def members(self):
        return np.array(np.broadcast_arrays(self.w, self.average, self.least_squares.w))

    def published(self):
        return np.tensordot(self.shares, self.members(), 1)

    def forget(self, j):
        self.average[:, -1] += self.average[:, j] * self.columns.c[j]
        self.average[:, j] = 0
        if self.seats[2]:
            self.least_squares.forget(j)
        super().forget(j)

    def has_been_out(self, member):
        if self.seats[0] and self.out[member] > 1000:
            self.out[member] = 0
            return True
        return False

    def mix(self, scores, y, weight):
        mixed, unit, per_scale = self.shares @ scores, self.errors.unit, weight / self.errors.gamma
        (errors, h), apart = self.loss(mixed, y), (scores - mixed) / unit
        ahead = scores[0] - scores[1]
        moved = np.sum((h * ahead / self.errors.sigma) ** 2)
        lead = h @ ahead**2 * per_scale / unit * 2.5 / max(moved, 2.5) * (self.loss is not quantile)
        g = apart @ errors * per_scale - 0.25 * lead * ([1, 0, 0] - self.shares[0])
        g = np.clip(g, -10, 10)
        self.variance += self.shares @ g**2 + (1e-6 - self.variance) / 10_000
        step = np.clip((1 if self.seats[0] else 0.25) * g / (self.variance + 1e-6) ** 0.5, -1, 1)
        least = 0.001 / (1 + np.mean(apart**2, axis=1))
        shares = np.maximum(self.shares * (1 + step + step**2 / 2), least) * self.seats
        self.shares = shares / shares.sum()
        self.out = (self.out + 1) * (self.shares < 0.01 + 0.36 * self.shares[0])
        if self.loss is quantile:
            size = 20 / (self.errors.t + 20**2) * self.shares[1]
            self.average[:, -1] += size * unit * per_scale * errors

    def step(self, x, y, weight):
        scores, member = self.members() @ np.r_[x, 1], self.least_squares
        if self.errors.gamma and self.errors.unit:
            self.mix(scores, y, weight)
        super().step(x, y, weight)
        self.rows = 1 if self.errors.calmed or self.has_been_out(1) else self.rows + 1
        self.average += (self.w - self.average) * 3 / (self.rows + 2)
        if not (self.seats[2] and member.is_sampled()):
            return
        if self.has_been_out(2):
            self.out[2] = -member.least_gap()
            return member.restart()
        member.taken |= x != 0
        if abs(self.columns.standard(x)).max() <= 32:
            (score,), believed = scores[2], self.errors.believed
            (error,), (h,) = self.loss(scores[2], y)
            if self.link:
                h = max(h, 0.5 * believed * abs(error) / (1 + abs(score)))
                response = score + believed * error / h
            else:
                most = believed * abs(y - scores[0, 0]) if believed < 1 else np.inf
                response = np.clip(y, score - most, score + most)
            member.add(x, response, h, weight)
