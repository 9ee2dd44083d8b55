"""
Access-control queuing
======================

A task that never ends (Sutton and Barto 2018, Example 10.2). Customers who pay 1, 2, 4 or 8 queue
for ten servers, and each busy server comes free with a chance of 0.06 a step. Differential Sarsa
learns whom to turn away, so that servers are left for those who pay more. A mask forbids accepting
anyone while every server is busy.
"""

import argparse

import matplotlib.pyplot as plt
import numpy as np

import egd

SERVERS, PAYMENTS = 10, (1, 2, 4, 8)
REJECT, ACCEPT = range(2)


class Queue:
    """The state is the number of free servers, and the priority of the next customer."""

    n_actions = 2

    def reset(self, *, seed: int | None = None) -> tuple:
        self.rng, self.free = np.random.default_rng(seed), SERVERS
        return self.arrive()

    def step(self, action: int) -> tuple:
        reward = PAYMENTS[self.priority] if action == ACCEPT else 0
        self.free -= action == ACCEPT
        self.free += self.rng.binomial(SERVERS - self.free, 0.06)
        state, info = self.arrive()
        return state, reward, False, False, info

    def arrive(self) -> tuple:
        self.priority = self.rng.integers(len(PAYMENTS))
        return (self.free, self.priority), {"action_mask": [True, self.free > 0]}


parser = argparse.ArgumentParser(description="Differential Sarsa on access-control queuing.")
parser.add_argument("--quick", action="store_true", help="fewer steps")
steps = 30_000 if parser.parse_args().quick else 200_000

coder = egd.OneHot((SERVERS + 1, len(PAYMENTS)))
agent = egd.Sarsa(coder, 2, average_reward=True)
rates: list[float] = []
history = egd.train(
    agent,
    Queue(),
    steps=steps,
    window=steps // 50,
    action_masks=True,
    seed=0,
    callback=lambda agent, _: rates.append(agent.reward_rate),
)
earned = history.returns[25:].sum() / history.steps[25:].sum()
print(f"Earned {earned:.2f} a step in the second half; reward_rate is {agent.reward_rate:.2f}")

figure, (left, right) = plt.subplots(1, 2, figsize=(10, 4), layout="constrained")
history.plot(ax=left, label="earned")
left.plot(history.steps.cumsum(), rates, label="reward_rate")
left.legend()
free = np.arange(1, 7)  # more are seldom free
for priority, payment in enumerate(PAYMENTS):
    values = agent.predict_many([(count, priority) for count in free])
    right.plot(free, values[:, ACCEPT] - values[:, REJECT], label=f"pays {payment}")
right.axhline(0, color="grey", linewidth=0.5)
right.set(xlabel="free servers", ylabel="value of accepting, less that of rejecting")
right.legend()
figure.savefig("queuing.png", dpi=150)
