"""Off-policy, differential and masked TD in slow, obvious NumPy, from the papers' equations.

Nothing here imports the package. The rules are those of `reference`.
"""

import numpy as np
import reference


class OffPolicyTD:
    """TD(lambda) with importance ratios.

    Emphatic TD is from Sutton, Mahmood and White (2016), with an interest of 1. TDRC is from
    Ghiassian and others (2020), with a regularisation of 1. Dutch traces are from van Hasselt,
    Mahmood and Sutton (2014).
    """

    def __init__(self, rule, gamma, lam, trace, correction=None, average_reward=False):
        self.rule, self.gamma, self.lam, self.kind = rule, gamma, lam, trace
        self.correction, self.average_reward = correction, average_reward
        self.h = np.zeros_like(rule.value)
        self.reward_rate = self.ratios = 0.0
        self.reset_traces()

    def reset_traces(self):
        self.e, self.old_weights = np.zeros_like(self.h), None
        self.follow_on = self.last_rho = self.last_gamma = 0.0

    def learn(self, x, reward, next_x, *, terminated=False, truncated=False, gamma=None, rho=1.0):
        w, alpha, lam = self.rule.value, self.rule.step_size, self.lam
        gamma = 0.0 if terminated else self.gamma if gamma is None else gamma
        error = reward - self.reward_rate + gamma * (w @ next_x) - w @ x

        self.follow_on = 1 + self.last_gamma * self.last_rho * self.follow_on
        emphasis = lam + (1 - lam) * self.follow_on if self.correction == "emphatic" else 1.0
        e = self.last_gamma * lam * self.e
        if self.kind == "replacing":
            e = np.where(x != 0, emphasis * x, e)
        elif self.kind == "accumulating":
            e = e + emphasis * x
        else:
            e = e + emphasis * (1 - alpha * rho * (e @ x)) * x
        self.e = e = rho * e

        direction = error * e
        if self.kind == "dutch" and self.old_weights is not None:
            direction += (e - rho * emphasis * x) * ((w - self.old_weights) @ x)
        if self.correction == "tdrc":
            direction -= gamma * (1 - lam) * (self.h @ e) * next_x
            self.h = self.h + alpha * (error * e - (self.h @ x) * x - self.h)
        self.rule.step(-direction)
        if self.average_reward and rho:
            self.ratios += rho
            self.reward_rate += rho * max(1 / self.ratios, 0.001) * error

        self.last_gamma, self.last_rho, self.old_weights = gamma, rho, w
        if terminated or truncated:
            self.reset_traces()
        return error


def masked(kind):
    """Return a control learner of `reference` that takes masks, and learns the reward rate."""

    class Masked(kind):
        reward_rate, steps = 0.0, 0

        def learn(self, x, action, reward, *rest, next_mask, **ends):
            self.mask = np.asarray(next_mask, bool)
            error = super().learn(x, action, reward - self.reward_rate, *rest, **ends)
            self.steps += 1
            self.reward_rate += max(1 / self.steps, 0.001) * error
            return error

        def bootstrap(self, values, next_action):
            return super().bootstrap(values[self.mask], self.mask[:next_action].sum())

    return Masked


CONTROL = {
    name: masked(getattr(reference, name)) for name in ("Sarsa", "QLearning", "ExpectedSarsa")
}
