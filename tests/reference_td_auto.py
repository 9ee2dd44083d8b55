"""The TD ``"auto"`` of docs/methods/td.md, in NumPy and with eager traces."""

import numpy as np


def follow(mean, sample, rate):
    rate = max(rate, 0.04) if 0 < sample < mean / 400**2 else rate
    return mean + rate * (min(sample, 400 * mean) - mean) if mean else sample


class AutoTD:
    def __init__(self, n, *, multiplies, gamma, lam, trace, correction=None):
        self.multiplies, self.gamma, self.lam = multiplies, gamma, lam
        self.trace, self.correction = trace, correction
        self.w, self.second, self.e, self.last, self.s, self.u, self.n = np.zeros((7, n))
        self.g, self.m, self.adopted = np.ones(n), 1 / n, False
        self.t = self.X = self.T = self.R = self.largest_R = 0.0
        self.A = self.A2 = self.P = self.C = self.H = self.Z = self.E = self.F = self.a = 0.0
        self.turnover, self.continues, self.old_value = 1.0, False, 0.0

    def slopes(self):
        return np.hypot(self.w, 2 * self.m) if self.multiplies else np.ones(len(self.w))

    def learn(self, x, reward, next_x, terminated=False, rho=1.0):
        gamma, lam = self.gamma, self.lam
        c = rho * gamma * lam * self.continues
        self.F = 1 + gamma * self.F * self.continues
        k = rho * (lam + (1 - lam) * self.F if self.correction == "emphatic" else 1)
        self.F *= rho
        value, next_value = self.w @ x, 0 if terminated else self.w @ next_x
        delta = reward + gamma * next_value - value
        old = c * self.e

        self.t += 1
        rate = max(1 / self.t, 0.004)
        self.X = follow(self.X, self.turnover * abs(x).sum(), rate)
        self.T = follow(self.T, abs(value + delta), rate)
        if self.multiplies and x.any():
            self.fit_magnitude(x, reward, c)
        self.adapt_gains(x)
        self.a = a = self.shared_step_size(x, old, c, k, rho, delta, rate)

        g, mark = self.g, k * x * (1 if self.correction == "tdrc" else self.g)
        if self.trace == "dutch":
            drift = (value - self.old_value) * self.continues
            self.e = old + a * (1 - old @ x) * mark
            theta = (delta + drift) * self.e - drift * a * mark
        else:
            self.e = old + mark if self.trace == "accumulating" else np.where(x != 0, mark, old)
            theta = a * delta * self.e
        if self.correction == "tdrc":
            discount = 0 if terminated else gamma
            theta = g * (theta - a * discount * (1 - lam) * (self.second @ self.e) * next_x)
        if self.multiplies:
            self.w = self.w * np.cosh(theta) + self.slopes() * np.sinh(theta)
        else:
            self.w = self.w + theta
        if self.correction == "tdrc":
            b = a * g * self.slopes()
            self.second += b / (1 + b) * (delta * self.e - self.second @ x * x - self.second)
        self.continues, self.old_value = not terminated, next_value
        return delta

    def fit_magnitude(self, x, reward, c):
        self.R = c * self.R + reward
        if self.R:
            self.largest_R = max(0.9998 * self.largest_R, abs(self.R))
        wanted = (self.largest_R + 2 * self.T) / self.X
        if wanted > 0 and not (self.adopted and wanted / 2 <= self.m <= 2 * wanted):
            before = self.slopes()[x != 0].sum()
            self.m, self.adopted = wanted, True
            growth = self.slopes()[x != 0].sum() / before
            self.P, self.C, self.H = growth * self.P, growth * self.C, growth * self.H

    def adapt_gains(self, x):
        on = x != 0
        g, u, n, s = self.g[on], self.u[on], self.n[on], self.s[on]
        negligible = max(1e-7 * self.T / self.X, 1e-300) if self.X else 1e-300
        p = np.where(s > 0, (self.w - self.last)[on] / g, 0)
        moved = abs(p) > negligible
        s = np.maximum(np.maximum(s, abs(p) * (n == 0)), negligible)
        q = np.clip(p / s, -20, 20)
        rarity = self.t / (12 * (n + 1))
        share = (self.slopes() * x**2)[on] / self.H if self.H else 0
        stale = moved & (abs(q) < 0.01)
        factor = 1 + 0.25 * np.clip(rarity, 0.25, 1) * q * u
        factor -= (moved & ~stale) * self.turnover * g * share / 16
        floor = np.minimum(np.maximum(16 / (n + 1), self.A - 0.55), 0.3)
        floor = np.maximum(floor, 0.006 * n / self.t)
        self.g[on] = np.clip(g * np.clip(factor, 0.5, 2), floor, np.clip(rarity, 1, 4))
        self.s[on] = s * (
            1 + np.maximum(1 / (n + 1), np.where(stale, 0.04, 0.004)) * (q**2 - 1) / 2
        )
        self.u[on], self.n[on], self.last[on] = u + 0.04 * (q - u), n + moved, self.w[on]
        self.A2 += max(1 / self.t, 0.0002) * ((q @ u) ** 2 - self.A2)
        self.A += 0.004 * (q @ u / np.sqrt(self.A2 + 1e-300) - self.A)

    def shared_step_size(self, x, old, c, k, rho, delta, rate):
        h, accumulating = self.slopes(), self.trace == "accumulating"
        old = old * self.g if self.correction == "tdrc" else old
        energy, gained, earlier = h @ x**2, (h * self.g) @ x**2, (h * x) @ old
        traced = k * gained + accumulating * max(earlier, 0)
        self.P = max(traced, gained, c * self.P)
        if gained:
            kept = earlier if self.trace == "dutch" else earlier / traced if k else 0
            self.turnover = np.clip(1 - kept, 0.1, 1)
            credit = rho * (1 if accumulating else self.turnover)
            self.C = follow(self.C, credit * traced * energy / gained, rate)
            self.H = follow(self.H, energy, rate)
        bound = max(self.P, 2 * self.C)
        if self.multiplies:
            marks = np.where(x != 0, k * self.g * x + accumulating * old, 0)
            self.Z, self.E = max(c * self.Z, abs(marks).max()), c * self.E + delta
            bound = max(bound, self.Z * max(abs(delta), abs(self.E)))
        return 1 / bound if bound else 0.0


class AutoSarsa:
    """Sarsa as `AutoTD` on pairs of a state and an action, with what keeps it optimistic."""

    def __init__(self, n, n_actions, *, gamma, average_reward=False):
        settings = {"multiplies": False, "gamma": gamma, "lam": 0.9, "trace": "accumulating"}
        self.td, self.n_actions = AutoTD(n * n_actions, **settings), n_actions
        self.average_reward, self.rate = average_reward, 0.0
        self.lowest = self.worst = self.findings = self.stalls = 0
        self.stall_limit, self.halved = 16, []

    def learn(self, x, action, reward, next_x, next_action, terminated):
        td, choices = self.td, np.eye(self.n_actions)
        pair, next_pair = np.kron(choices[action], x), np.kron(choices[next_action], next_x)
        value = td.w @ pair
        delta = td.learn(pair, reward - self.rate, next_pair, terminated)
        if self.average_reward:
            self.rate += max(1 / td.t, 0.001) * delta
            self.rate = max(self.rate, value / 100)
            return delta
        self.lowest = min(self.lowest, value + delta)
        self.worst = min(self.worst, reward if terminated else reward / (1 - td.gamma))
        if terminated:
            self.stalls, self.stall_limit = 0, 16
        if td.t % 32 == 0:
            values = td.w.reshape(self.n_actions, -1) @ x
            values[action] = value
            self.check(value, values, 1.01 if np.mean(x != 0) > 0.5 else 1.3)
        return delta

    def check(self, value, values, margin):
        if value < values.max() + 0.01 * self.lowest:
            self.findings = self.stalls = 0
        self.findings += values.min() < margin * self.lowest < 0
        self.stalls += values.min() < 0.99 * max(self.lowest, self.worst) < 0
        stalled = self.stalls >= self.stall_limit
        if stalled or self.findings >= 16:
            self.halved.append("stalled" if stalled else "too low")
            self.stall_limit, self.lowest = self.stall_limit * (1 + stalled), self.lowest / 2
            self.findings = self.stalls = 0
            self.td.w, self.td.last, self.td.continues = self.td.w / 2, self.td.last / 2, False
