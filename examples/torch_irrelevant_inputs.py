"""
A PyTorch network with many irrelevant inputs
=============================================

A small network learns a nonlinear function of 4 inputs that are hidden among 500, from a stream in
which no example repeats. SGD, Adam and ``egd.torch.EG`` start from the same weights and see the
same data. Each gets the best rate of its own grid, chosen on seeds that are then not used again.
"""

import argparse
import functools

import matplotlib.pyplot as plt
import numpy as np
import torch

import egd
import egd.torch

INPUTS, HIDDEN, BATCH, NOISE = 500, 16, 16, 0.1
RATES = {
    "SGD": [0.005, 0.01, 0.02, 0.04, 0.08],
    "Adam": [0.0003, 0.001, 0.002, 0.004, 0.01],
    "EG": [0.0625, 0.125, 0.25, 0.5, 1.0],
}
TEST_EVERY = 20


def draw(n: int) -> tuple[torch.Tensor, torch.Tensor]:
    x = torch.randn(n, INPUTS)
    return x, torch.tanh(2 * x[:, 0] - x[:, 1]) + torch.relu(x[:, 2] + x[:, 3])


def learning_curve(name: str, steps: int, lr: float, seed: int) -> list[float]:
    """Return the test error, without the noise, every few steps."""
    torch.set_num_threads(1)
    torch.manual_seed(seed)
    network = torch.nn.Sequential(
        torch.nn.Linear(INPUTS, HIDDEN), torch.nn.ReLU(), torch.nn.Linear(HIDDEN, 1)
    )
    if name == "EG":
        optimizer = egd.torch.EG(network.parameters(), lr, magnitude=0.003)
    else:
        optimizer = getattr(torch.optim, name)(network.parameters(), lr)
    test_x, test_y = draw(1000)
    errors = []
    for step in range(1, steps + 1):
        x, y = draw(BATCH)
        loss = (network(x)[:, 0] - y - NOISE * torch.randn(BATCH)).square().mean()
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        if step % TEST_EVERY == 0:
            with torch.no_grad():
                errors.append((network(test_x)[:, 0] - test_y).square().mean().item())
    return errors


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true", help="fewer steps and seeds")
    quick = parser.parse_args().quick
    steps, n_tuning, n_seeds, n_jobs = (300, 1, 3, 1) if quick else (1000, 3, 10, -1)

    _, ax = plt.subplots(layout="constrained")
    examples = BATCH * np.arange(TEST_EVERY, steps + 1, TEST_EVERY)
    print(f"Test mean squared error, with 95% intervals over {n_seeds} seeds")
    print(f"{'optimizer':<10}{'best lr':>8}{'along the way':>18}{'at the end':>18}{'diverged':>10}")
    for name, rates in RATES.items():
        run = functools.partial(learning_curve, name, steps)
        lr = egd.sweep(run, {"lr": rates}, seeds=n_tuning, n_jobs=n_jobs).best()["lr"]
        result = egd.sweep(run, {"lr": [lr]}, seeds=range(100, 100 + n_seeds), n_jobs=n_jobs)
        curves = result.values[0]
        cells = [
            f"{errors.mean():.3f} ± {1.96 * errors.std(ddof=1) / n_seeds**0.5:.3f}"
            for errors in (curves.mean(axis=1), curves[:, -1])
        ]
        print(f"{name:<10}{lr:>8}{cells[0]:>18}{cells[1]:>18}{result.diverged.sum():>10}")
        mean, margin = result.mean()[0], 1.96 * result.sem()[0]
        ax.plot(examples, mean, label=f"{name}, lr = {lr}")
        ax.fill_between(examples, mean - margin, mean + margin, alpha=0.2)
    ax.set(xlabel="training examples", ylabel="test mean squared error", yscale="log")
    ax.set_title(f"4 relevant inputs of {INPUTS}")
    ax.legend()
    plt.savefig("torch_irrelevant_inputs.png", dpi=120)


if __name__ == "__main__":
    main()
