"""The bandit's exploration rule, slowly, from the equations in docs/bandits.md."""

import numpy as np


class Explorer:
    """Keeps every reward, as far as it was believed."""

    def __init__(self, count):
        self.rewards, self.counts = [[] for _ in range(count)], np.zeros(count)
        self.level, self.usual, self.variance, self.levels = 0.0, 0.0, 0.0, np.zeros(count)

    def tried(self):
        return np.array([len(own) > 0 for own in self.rewards])

    def spread(self):
        lists = [own for own in self.rewards if own]
        if not lists:
            return 0.0
        return np.sqrt(np.mean([*map(np.var, lists)]) + np.var([*map(np.mean, lists)]))

    def learn(self, action, reward):
        own, limit, tried = self.rewards[action], 20 * self.spread(), self.tried()
        if limit:
            usual = np.mean(own) if own else self.level
            reward = np.clip(reward, usual - limit, usual + limit)
        own.append(reward)
        rounds = sum(map(len, self.rewards))
        self.level += (reward - self.level) / min(rounds, 500)
        self.usual += (reward - self.usual) / min(rounds, 5000)
        self.variance += ((reward - self.level) ** 2 - self.variance) / min(rounds, 5000)
        keep = 1 - 1 / (5000 * max(tried.sum(), 1))
        if self.level < self.usual - max(limit / 20, np.sqrt(self.variance)) / 5:
            keep, self.usual = 0.01, self.level
        self.counts = np.maximum(keep * self.counts, tried)
        self.counts[action] += 1
        self.levels[action] += (self.level - self.levels[action]) / min(len(own), 100)

    def probabilities(self, predictions, allowed, epsilon):
        K, known, spread = allowed.sum(), np.flatnonzero(allowed & self.tried()), self.spread()
        p = allowed / K
        if len(known) and spread:
            means = np.array([np.mean(self.rewards[a]) for a in known])
            effect = np.sqrt(np.mean((predictions[known] - means) ** 2))
            q = predictions[known] + (2 * spread + 10 * effect) / np.sqrt(self.counts[known])
            q += np.maximum(self.level - self.levels[known] - spread / 10, 0)
            gaps = (q.max() - q) / spread
            greed = (1 + 30 * min(effect / spread, 1)) * np.sqrt(K * self.counts.sum())
            p[known] = 1 / (K + greed * gaps)
            best = known[gaps <= 1e-9]
            p[best] += (1 - p.sum()) / len(best)
        return (1 - epsilon) * p + epsilon * allowed / K
