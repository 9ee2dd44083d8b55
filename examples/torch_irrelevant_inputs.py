"""
A PyTorch network with many irrelevant inputs
=============================================

A small network learns a nonlinear function of 4 inputs that are hidden among 500, from a stream in
which no example repeats. ``egd.torch.EGAdam`` has its defaults, and Adam gets three rates. All
start from the same weights and see the same data.
"""

import argparse
import functools

import matplotlib.pyplot as plt
import torch

import egd
import egd.torch

INPUTS, HIDDEN, BATCH, NOISE = 500, 16, 16, 0.1
TEST_EVERY = 20
OPTIMIZERS = {
    **{f"Adam, lr={lr}": functools.partial(torch.optim.Adam, lr=lr) for lr in (1e-3, 3e-3, 1e-2)},
    "EGAdam, untuned": egd.torch.EGAdam,
}


def draw(n: int) -> tuple[torch.Tensor, torch.Tensor]:
    x = torch.randn(n, INPUTS)
    return x, torch.tanh(2 * x[:, 0] - x[:, 1]) + torch.relu(x[:, 2] + x[:, 3])


def learning_curve(steps: int, name: str, seed: int) -> list[float]:
    """Return the test error, without the noise, every few steps."""
    torch.set_num_threads(1)
    torch.manual_seed(seed)
    network = torch.nn.Sequential(
        torch.nn.Linear(INPUTS, HIDDEN), torch.nn.ReLU(), torch.nn.Linear(HIDDEN, 1)
    )
    optimizer = OPTIMIZERS[name](network.parameters())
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
    steps, seeds, n_jobs = (500, 3, 1) if parser.parse_args().quick else (1000, 10, -1)
    run = functools.partial(learning_curve, steps)
    result = egd.sweep(run, {"name": list(OPTIMIZERS)}, seeds=seeds, n_jobs=n_jobs)

    _, ax = plt.subplots(layout="constrained")
    examples = range(BATCH * TEST_EVERY, BATCH * steps + 1, BATCH * TEST_EVERY)
    print(f"Test mean squared error at the end, with 95% intervals over {seeds} seeds")
    for name, mean, margin in zip(OPTIMIZERS, result.mean(), result.margin(), strict=True):
        print(f"{name:<18}{mean[-1]:.3f} ± {margin[-1]:.3f}")
        ax.plot(examples, mean, label=name)
        ax.fill_between(examples, mean - margin, mean + margin, alpha=0.2)
    ax.set(xlabel="training examples", ylabel="test mean squared error", ylim=0)
    ax.set_title(f"4 relevant inputs of {INPUTS}")
    ax.legend()
    plt.savefig("torch_irrelevant_inputs.png", dpi=120)


if __name__ == "__main__":
    main()
