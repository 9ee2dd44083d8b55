"""The actor-critics of docs/methods/actor-critic.md, in NumPy and SciPy and with eager traces.

Nothing here imports the package.
"""

import numpy as np
from reference_td_auto import AutoTD
from scipy.special import log_ndtr


def gradient(function, point):
    return np.array([function(point + 1e-30j * e).imag / 1e-30 for e in np.eye(len(point))])


class Softmax:
    def __init__(self, n):
        self.n_outputs = n

    def described(self, outputs, auto, mask=True):
        weights = np.exp(outputs) * mask
        return weights / weights.sum()

    def score(self, outputs, action, auto, mask=True):
        return gradient(lambda o: np.log(self.described(o, auto, mask)[action]), outputs)

    def excess(self, outputs, mask=True):
        least = np.where(mask, outputs, -np.inf).max() - 4 - np.log(len(outputs))
        return np.minimum(outputs - least, 0) * mask


class Gaussian:
    def __init__(self, low, high):
        self.middle, self.unit = np.add(low, high) / 2, np.subtract(high, low) / 2
        self.n_outputs = 2 * len(low)

    def split(self, outputs, auto):
        mean, log_sigma = np.split(outputs, 2)
        return mean, np.clip(log_sigma, np.log(0.1), 0) if auto else log_sigma

    def described(self, outputs, auto):
        mean, log_sigma = self.split(outputs, auto)
        return self.middle + self.unit * mean, self.unit * np.exp(log_sigma)

    def score(self, outputs, action, auto):
        taken = (action - self.middle) / self.unit
        mean, log_sigma = self.split(outputs, auto)
        sigma = np.exp(log_sigma)
        if auto:
            mean = np.clip(mean, taken - 5 * sigma, taken + 5 * sigma)
        at_bound = np.isclose(abs(taken), 1, rtol=0, atol=1e-6)
        n = (taken - mean) / sigma
        # Section 13.7 inside the bounds. At one, ln π = ln Φ(-|bound| n), so its slope is φ/Φ.
        side = np.sign(taken)
        slope = np.exp(-(n**2) / 2 - np.log(2 * np.pi) / 2 - log_ndtr(-side * n))
        of_mean = np.where(at_bound, side * slope, n) / sigma
        of_log_sigma = np.where(at_bound, side * slope * n, n**2 - 1)
        return np.append(of_mean * sigma ** (1.5 * auto), of_log_sigma * (0.1 if auto else 1))

    def excess(self, outputs):
        mean, log_sigma = self.split(outputs, True)
        return outputs - np.append(np.clip(mean, -1, 1), log_sigma)


class Textbook:
    """Sutton and Barto's section 13.6, with a discount. ``critic`` is a reference TD."""

    def __init__(self, critic, policy, n, step_size):
        self.critic, self.policy, self.step_size = critic, policy, step_size
        self.theta, self.z = np.zeros((2, policy.n_outputs, n))

    def learn(self, x, action, reward, next_x, terminated=False, truncated=False, **mask):
        delta = self.critic.learn(x, reward, next_x, terminated=terminated, truncated=truncated)
        score = self.policy.score(self.theta @ x, action, False, **mask)
        self.z = self.critic.gamma * self.critic.lam * self.z + np.outer(score, x)
        self.theta = self.theta + self.step_size * delta * self.z
        self.z *= not (terminated or truncated)
        return delta


class Auto:
    def __init__(self, policy, n, gamma, trace, average_reward=False):
        self.critic = AutoTD(n, multiplies=True, gamma=gamma, lam=0.9, trace=trace)
        self.policy, self.gamma, self.average_reward = policy, gamma, average_reward
        self.theta, self.z = np.zeros((2, policy.n_outputs, n))
        self.t = self.v = self.length = self.reward_rate = 0.0
        self.u = np.ones(n)

    def learn(self, x, action, reward, next_x, terminated=False, truncated=False, **mask):
        critic, outputs, value = self.critic, self.theta @ x, self.critic.w @ x
        old, reward = critic.w, reward - self.reward_rate
        delta = reward - value + (0 if terminated else self.gamma * old @ next_x)
        critic.learn(x, reward, next_x, terminated)
        critic.continues &= not truncated
        slopes = np.hypot(old, 2 * critic.m)  # of the old weights, under the new magnitude
        self.t += 1
        rate = max(1 / self.t, 0.001)
        if self.average_reward:
            self.reward_rate = max(self.reward_rate + rate * delta, value / 100)

        self.v += rate * (delta**2 - self.v)
        error = delta / np.sqrt(self.v) if self.v else 0.0
        self.u = np.where(x != 0, self.u + 0.03 * (error**2 - self.u), self.u)
        self.z, local = 0.5 * self.gamma * self.z, 1.0
        if x.any():
            capped = min(x @ x, 100 * self.length)
            self.length = self.length + rate * (capped - self.length) if self.length else x @ x
            k = (critic.g * slopes) ** 1.5
            shares = k * x / (k @ x**2) * min(1, x @ x / self.length)
            gain, local = (np.average(each, weights=k * x**2) for each in (critic.g, self.u))
            score = self.policy.score(outputs, action, True, **mask)
            self.z += np.sqrt(gain) * np.outer(score, shares)
            back = 0.04 * self.policy.excess(outputs, **mask) + 3e-4 * outputs
            self.theta = self.theta - np.outer(back, shares)
        self.theta = self.theta + 0.3 * error / local**0.25 * self.z
        self.z *= not (terminated or truncated)
        return delta
