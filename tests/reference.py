"""Slow, obvious NumPy versions of the rules and learners, written from their equations.

Nothing here imports the package. Inputs are dense, w+ and w- are stored as they are, and every
trace and every weight is touched on every step, as in Figure 6 of Precup and Sutton (1996).
"""

import numpy as np


def split(value, magnitude):
    """The w+ and w- whose difference is `value` and whose product is `magnitude` squared."""
    root = np.sqrt(value**2 + 4 * magnitude**2)
    return (root + value) / 2, (root - value) / 2


class GD:
    def __init__(self, shape, step_size):
        self.step_size = step_size
        self.value = np.zeros(shape)

    @property
    def positive(self):
        return np.maximum(self.value, 0)

    @property
    def negative(self):
        return np.maximum(-self.value, 0)

    def assign(self, value):
        self.value = np.array(value, dtype=float)

    def step(self, gradient):
        self.value = self.value - self.step_size * gradient


class Momentum(GD):
    """Heavy-ball descent: a rule with state, which moves weights whose gradient is zero."""

    def __init__(self, shape, step_size):
        super().__init__(shape, step_size)
        self.velocity = np.zeros(shape)

    def step(self, gradient):
        self.velocity = 0.5 * self.velocity + gradient
        super().step(self.velocity)


class EG:
    def __init__(self, shape, step_size, magnitude, signed=True):
        self.step_size, self.magnitude, self.signed = step_size, magnitude, signed
        self.positive = np.full(shape, float(magnitude))
        self.negative = np.full(shape, float(magnitude) if signed else 0.0)

    @property
    def value(self):
        return self.positive - self.negative

    def assign(self, value):
        if self.signed:
            self.positive, self.negative = split(value, self.magnitude)
        else:
            self.positive = np.array(value, dtype=float)

    def step(self, gradient):
        self.positive = self.positive * np.exp(-self.step_size * gradient)
        self.negative = self.negative * np.exp(+self.step_size * gradient)


class EGNormalized(EG):
    def __init__(self, shape, step_size, total, signed=True):
        n = np.atleast_1d(shape)[-1]
        super().__init__(shape, step_size, total / (2 * n if signed else n), signed)
        self.total = total

    def assign(self, value):
        """Split each row with the one magnitude that uses up the total, found by bisection."""
        if not self.signed:
            return super().assign(value)
        low = np.zeros((*value.shape[:-1], 1))
        high = low + self.total
        for _ in range(100):
            middle = (low + high) / 2
            over = sum(split(value, middle)).sum(axis=-1, keepdims=True) > self.total
            low, high = np.where(over, low, middle), np.where(over, middle, high)
        self.positive, self.negative = split(value, low)

    def step(self, gradient):
        super().step(gradient)
        mass = (self.positive + self.negative).sum(axis=-1, keepdims=True)
        self.positive = self.positive * self.total / mass
        self.negative = self.negative * self.total / mass


def dense(n, indices, values=1.0):
    """A sparse example written out in full. Indices that collide add."""
    x = np.zeros(n)
    np.add.at(x, np.asarray(indices, dtype=int), values)
    return x


def regress(rule, x, y, sample_weight=1.0):
    """One step on the squared loss; returns the prediction made before it."""
    prediction = rule.value @ x
    rule.step(-sample_weight * (y - prediction) * x)
    return prediction


def probabilities(weights, x):
    """Logistic for a vector of weights, softmax for a matrix."""
    scores = weights @ x if weights.ndim == 2 else np.array([0.0, weights @ x])
    odds = np.exp(scores - scores.max())
    return odds / odds.sum()


def classify(rule, x, label, sample_weight=1.0):
    """One step on the log loss; returns the probabilities from before it."""
    p = probabilities(rule.value, x)
    error = np.eye(len(p))[label] - p
    if rule.value.ndim == 1:
        error = error[1]
    rule.step(-sample_weight * np.multiply.outer(error, x))
    return p


ACTIVATIONS = {
    "tanh": (np.tanh, lambda out: 1 - out**2),
    "logistic": (lambda z: 1 / (1 + np.exp(-z)), lambda out: out * (1 - out)),
}


def forward(weights, x, activation):
    """The input and every layer's output. The last layer is linear."""
    outputs = [x]
    for depth, w in enumerate(weights, 1):
        z = w @ np.append(outputs[-1], 1.0)
        outputs.append(z if depth == len(weights) else ACTIVATIONS[activation][0](z))
    return outputs


def backpropagate(rules, x, y, activation, sample_weight=1.0):
    """One step on half the squared error; returns the prediction made before it."""
    *inputs, prediction = forward([rule.value for rule in rules], x, activation)
    slope = sample_weight * (prediction - y)
    for rule, below in zip(reversed(rules), reversed(inputs), strict=True):
        gradient = np.outer(slope, np.append(below, 1.0))
        slope = (slope @ rule.value)[:-1] * ACTIVATIONS[activation][1](below)
        rule.step(gradient)
    return prediction


class TD:
    """Figure 6, with a discount, any rule and any trace."""

    def __init__(self, rule, gamma, lam, trace):
        self.rule, self.gamma, self.lam, self.kind = rule, gamma, lam, trace
        self.reset_traces()

    def reset_traces(self):
        self.trace = np.zeros_like(self.rule.value)
        self.last_gamma = None
        self.old_weights = None

    def learn(self, x, reward, next_x, *, terminated=False, truncated=False, gamma=None):
        next_value = 0.0 if terminated else self.rule.value @ next_x
        self.decay()
        return self.update(x, reward, next_value, gamma, terminated or truncated)

    def decay(self):
        self.trace *= (self.gamma if self.last_gamma is None else self.last_gamma) * self.lam

    def update(self, x, reward, next_value, gamma, clear):
        weights = self.rule.value
        value = np.sum(weights * x)
        td_error = reward + (self.gamma if gamma is None else gamma) * next_value - value
        if self.kind == "replacing":
            self.trace[x != 0] = x[x != 0]
            self.rule.step(-td_error * self.trace)
        elif self.kind == "accumulating":
            self.trace += x
            self.rule.step(-td_error * self.trace)
        else:
            self.trace += (1 - self.rule.step_size * np.sum(self.trace * x)) * x
            drift = 0.0 if self.old_weights is None else value - np.sum(self.old_weights * x)
            self.rule.step(-(td_error + drift) * self.trace + drift * x)
        self.last_gamma, self.old_weights = gamma, weights
        if clear:
            self.reset_traces()
        return td_error


class Sarsa(TD):
    def __init__(self, rule, gamma, lam, trace, epsilon=0.0, clear_other_actions=False):
        super().__init__(rule, gamma, lam, trace)
        self.epsilon, self.clear_other_actions = epsilon, clear_other_actions

    def bootstrap(self, values, next_action):
        """The next state's value, and whether the traces end here."""
        return values[next_action], False

    def learn(
        self,
        x,
        action,
        reward,
        next_x,
        next_action,
        *,
        terminated=False,
        truncated=False,
        gamma=None,
    ):
        next_value, cut = 0.0, True
        if not terminated:
            next_value, cut = self.bootstrap((self.rule.value * next_x).sum(axis=1), next_action)
        self.decay()
        chosen = np.arange(len(self.trace)) == action
        if self.clear_other_actions:
            self.trace[np.outer(~chosen, x != 0)] = 0.0
        return self.update(np.outer(chosen, x), reward, next_value, gamma, cut or truncated)


class QLearning(Sarsa):
    def bootstrap(self, values, next_action):
        return values.max(), values[next_action] < values.max()


class ExpectedSarsa(Sarsa):
    def bootstrap(self, values, next_action):
        return (1 - self.epsilon) * values.max() + self.epsilon * values.mean(), False


def online_lambda_return(start, xs, rewards, step_size, gamma, lam):
    """The weights after one terminating episode, redoing every update at every horizon.

    `xs` has a row for each state visited, and `rewards[t]` follows `xs[t]`.
    """
    xs = np.vstack([xs, np.zeros(len(start))])
    weights = [start]
    for horizon in range(1, len(rewards) + 1):
        values = [None] + [weights[t - 1] @ xs[t] for t in range(1, horizon + 1)]
        w = start
        for t in range(horizon):
            target = values[horizon]
            for k in reversed(range(t, horizon)):
                target = rewards[k] + gamma * ((1 - lam) * values[k + 1] + lam * target)
            w = w + step_size * (target - w @ xs[t]) * xs[t]
        weights.append(w)
    return weights[-1]


def mountain_car(position, velocity, action):
    """The next position and velocity, for an action in {0, 1, 2}."""
    velocity += 0.001 * (action - 1) - 0.0025 * np.cos(3 * position)
    velocity = np.clip(velocity, -0.07, 0.07)
    position += velocity
    return (-1.2, 0.0) if position <= -1.2 else (position, velocity)
