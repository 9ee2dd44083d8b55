"""
Tracking a sparse echo path
===========================

An echo canceller predicts the echo on a line from the last 512 samples sent down it. Only a few
of those taps matter, after a delay that is not known, and halfway through this simulated call the
line is rerouted. The usual canceller is normalised LMS, which is ``GD(Relative(f))``; it gets the
best fraction of a grid, chosen on other seeds. EG is not tuned: ``"adagrad"`` is its plain
adaptive step, and the default adds a second filter that follows changes.
"""

import argparse
import functools

import matplotlib.pyplot as plt
import numpy as np

import egd

TAPS, SAMPLE_RATE, NOISE, BLOCK = 512, 8000, 0.03, 100
FRACTIONS = [0.125, 0.25, 0.5, 0.75, 1.0, 1.25, 1.5]


def echo_path(rng: np.random.Generator) -> np.ndarray:
    """Return a short, decaying response of unit energy, after a random delay."""
    path, delay = np.zeros(TAPS), rng.integers(TAPS - 24)
    path[delay : delay + 24] = rng.normal(size=24) * np.exp(-np.arange(24) / 5)
    return path / np.linalg.norm(path)


def residual_echo(n: int, step: float | str, seed: int) -> np.ndarray:
    """Return the power of the echo that is left in each block. A number is NLMS's fraction."""
    rng = np.random.default_rng(seed)
    sent = np.convolve(rng.normal(size=n + TAPS), [0.9, 0.4], "valid")  # a low-pass signal
    X = np.lib.stride_tricks.sliding_window_view(sent, TAPS)[:, ::-1]
    echo = np.concatenate([half @ echo_path(rng) for half in np.split(X, 2)])
    updater = egd.EG(step) if isinstance(step, str) else egd.GD(egd.Relative(step))
    canceller = egd.LinearRegressor(TAPS, updater, fit_intercept=False)
    predicted = canceller.learn_many(X, echo + rng.normal(0, NOISE, n))
    return ((echo - predicted) ** 2).reshape(-1, BLOCK).mean(axis=1)


def decibels(power: np.ndarray) -> np.ndarray:
    return 10 * np.log10(power)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true", help="a shorter call and fewer seeds")
    n, n_tuning, n_seeds = (8000, 1, 5) if parser.parse_args().quick else (16_000, 5, 30)
    run = functools.partial(residual_echo, n)
    best = egd.sweep(run, {"step": FRACTIONS}, seeds=n_tuning, n_jobs=1).best()["step"]
    steps = {f"NLMS, f = {best}": best, 'EG, "adagrad"': "adagrad", "EG, defaults": "auto"}
    result = egd.sweep(run, {"step": [*steps.values()]}, seeds=range(100, 100 + n_seeds), n_jobs=1)

    _, ax = plt.subplots(layout="constrained")
    milliseconds = 1000 * BLOCK * np.arange(1, n // BLOCK + 1) / SAMPLE_RATE
    print(f"Residual echo over {n_seeds} calls, and the time taken to bring it down to -20 dB")
    print(f"{'canceller':<20}{'whole call':>12}{'at the end':>12}{'at first':>10}{'rerouted':>10}")
    for name, powers in zip(steps, result.values, strict=True):
        curves = decibels(powers)
        mean, margin = curves.mean(axis=0), 1.96 * curves.std(axis=0, ddof=1) / n_seeds**0.5
        first, second = (
            f"{milliseconds[np.argmax(half < -20)]:.0f} ms" if half.min() < -20 else "never"
            for half in np.split(mean, 2)
        )
        whole, end = (f"{decibels(part.mean()):.1f} dB" for part in (powers, powers[:, -5:]))
        print(f"{name:<20}{whole:>12}{end:>12}{first:>10}{second:>10}")
        ax.plot(milliseconds, mean, label=name)
        ax.fill_between(milliseconds, mean - margin, mean + margin, alpha=0.2)
    ax.set(xlabel="time (ms)", ylabel="residual echo (dB)", title="The path changes halfway")
    ax.legend()
    plt.savefig("echo_path.png", dpi=120)


if __name__ == "__main__":
    main()
