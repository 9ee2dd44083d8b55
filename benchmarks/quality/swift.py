"""How well the defaults learn on long streams, beside SwiftTD and Swift-Sarsa tuned for each.

Run ``python -m benchmarks.quality.swift``, or name some rows: ``... Operant``.
The peers are tuned on one set of seeds, and every figure is measured on another.
"""

import functools
import sys
from collections.abc import Callable, Sequence

import numpy as np
import swiftsarsa
import swifttd

import egd
from benchmarks.quality.control import FIRST_TUNING_SEED, summary
from benchmarks.quality.tuning import climb
from benchmarks.tasks import continual as tasks

LAM = 0.9
START = {"alpha": 1e-3, "meta_step_size": 1e-2, "eta": 0.3, "shrinkage": 0.01}
Learner = egd.Updater | dict[str, float]  # ours, or the settings of the peer


def _swift_settings(shrinkage: float, **tuned: float) -> dict[str, float]:
    return {"decay": 1 / (1 + shrinkage), "epsilon": 1e-5, "eta_min": 1e-10, **tuned}


def _active(stream: tasks.Stream) -> list[list[int]]:
    return [row.tolist() for row in np.split(stream.states.indices, stream.states.indptr[1:-1])]


def prediction(make: Callable[[int], tasks.Stream]) -> Callable[[Learner, int], float]:
    """Return the lifetime error of predictions, each made before its reward is learned from."""

    @functools.lru_cache(2)
    def prepared(seed: int) -> tuple[tasks.Stream, list[list[int]]]:
        return (stream := make(seed)), _active(stream)

    def score(learner: Learner, seed: int) -> float:
        stream, rows = prepared(seed)
        n_features, rewards, predictions = stream.states.shape[1], stream.rewards.tolist(), [0.0]
        if isinstance(learner, dict):
            settings = {"lambda_": LAM, "gamma": stream.gamma, **_swift_settings(**learner)}
            peer = swifttd.SwiftTDBinaryFeatures(n_features, **settings)
            predictions = [peer.step(*arrival) for arrival in zip(rows, rewards, strict=True)]
        else:
            td = egd.TD(n_features, learner, gamma=stream.gamma, lam=LAM)
            states = [egd.Sparse(row) for row in rows]
            for t in range(1, len(states)):
                predictions.append(td.predict(states[t]))
                td.learn(states[t - 1], rewards[t], states[t])
        return stream.errors(np.array(predictions)).mean()

    return score


def operant_reversal(learner: Learner, seed: int, reversal: int = 50_000) -> float:
    """Return the share of cues answered wrongly in the 10,000 steps after their answers swap."""
    stream, delays = tasks.operant_cues(seed, reversal + 10_000)
    rng, rewards, wrong = np.random.default_rng(seed), stream.rewards, []
    if isinstance(learner, dict):
        settings = {"lambda": LAM, **_swift_settings(**learner)}
        peer = swiftsarsa.SwiftSarsaBinaryFeatures(201, 3, **settings)
    else:
        agent = egd.Sarsa(201, 3, learner, gamma=stream.gamma, lam=LAM, epsilon=0.05, seed=seed)
    before = None
    for t, row in enumerate(_active(stream)):
        if isinstance(learner, dict):
            values = peer.get_action_values(row)
            action = int(3 * rng.random()) if rng.random() < 0.05 else values.index(max(values))
            peer.learn(row, rewards[t], stream.gamma, action)
        else:
            state = egd.Sparse(row)
            action = agent.act(state)
            if before:
                agent.learn(*before, rewards[t], state, action)
            before = state, action
        if 1 in row or 2 in row:
            right = action == ((2 in row) != (t >= reversal))
            rewards[t + delays[t]] = right
            if t >= reversal:
                wrong.append(not right)
    return np.mean(wrong)


switched = functools.partial(tasks.trace_conditioning, switch_at=10_000)
ROWS = {  # a score to minimise, and the seeds for tuning and for measuring
    "Trace conditioning, error": (prediction(tasks.trace_conditioning), 2, 10),
    "The same, switched halfway": (prediction(switched), 2, 10),
    "Noisy patterning, error": (prediction(tasks.noisy_patterning), 1, 5),
    "All features relevant, error": (prediction(tasks.all_relevant), 2, 10),
    "Operant reversal, wrong answers": (operant_reversal, 2, 10),
}


def compare(name: str) -> bool:
    """Print a row, and say whether the peer diverged or did no better than the defaults."""
    score, tuning_seeds, seeds = ROWS[name]
    trial = range(FIRST_TUNING_SEED, FIRST_TUNING_SEED + tuning_seeds)
    best = climb(lambda point: np.mean([score(point, seed) for seed in trial]), START)
    learners = egd.EG(), egd.GD(), best
    scores = np.array([[score(each, seed) for each in learners] for seed in range(seeds)]).T
    shown = ", ".join(f"{value:.1g}" for value in best.values())
    print("|", " | ".join([name, *map(summary, scores), shown]), "|", flush=True)
    return bool(np.isnan(scores[2]).any() or scores[0].mean() <= scores[2].mean())


def main(names: Sequence[str] = ()) -> bool:
    """Print the rows that contain one of ``names``, or all. Say whether the defaults won each."""
    chosen = [row for row in ROWS if not names or any(name in row for name in names)]
    if not chosen:
        raise ValueError(f"no row is named {' or '.join(names)}")
    print(f'| Task | Defaults | `GD("auto")` | Tuned Swift | Its {", ".join(START)} |')
    print("|---|---|---|---|---|")
    won = [compare(row) for row in chosen]
    return all(won)


if __name__ == "__main__":
    sys.exit(0 if main(sys.argv[1:]) else "A peer learned better.")
