"""``egd.torch.EGAdam`` beside Adam and AdamW, on small networks. It takes two CPU-minutes."""

import functools
from collections.abc import Callable
from pydoc_data.topics import topics
from typing import NamedTuple

import torch
from sklearn.datasets import load_digits
from torch import nn

import egd
import egd.torch

Examples = tuple[torch.Tensor, torch.Tensor]
SEEDS = 3
ADAM_RATES = [0.0003, 0.001, 0.003, 0.01, 0.03]


class Task(NamedTuple):
    network: nn.Module
    draw: Callable[[], Examples]  # a batch to learn from
    test: Examples
    loss: Callable[[torch.Tensor, torch.Tensor], torch.Tensor]
    steps: int = 1000


def _two_layers(inputs: int, hidden: int, outputs: int) -> nn.Module:
    return nn.Sequential(nn.Linear(inputs, hidden), nn.ReLU(), nn.Linear(hidden, outputs))


def _taught(inputs: int, teacher: Callable[[torch.Tensor], torch.Tensor]) -> Task:
    @torch.no_grad()
    def draw(n: int = 16, noise: float = 0.1) -> Examples:
        x = torch.randn(n, inputs)
        return x, teacher(x) + noise * torch.randn(n, 1)

    return Task(_two_layers(inputs, 32, 1), draw, draw(1000, 0), nn.functional.mse_loss)


def few_inputs() -> Task:
    return _taught(
        500, lambda x: (2 * x[:, :1] - x[:, 1:2]).tanh() + (x[:, 2:3] + x[:, 3:4]).relu()
    )


def dense_teacher() -> Task:
    teacher = _two_layers(50, 16, 1)
    return _taught(50, lambda x: 5 * teacher(x))


def _digits(network: nn.Module, noise: int, steps: int) -> Task:
    x, y = map(torch.tensor, load_digits(return_X_y=True))
    x = torch.cat([x.float() / 16, torch.rand(len(x), noise)], dim=1)
    test, rest = torch.randperm(len(x)).split([500, len(x) - 500])

    def draw() -> Examples:
        rows = rest[torch.randint(len(rest), (32,))]
        return x[rows], y[rows]

    return Task(network, draw, (x[test], y[test]), nn.functional.cross_entropy, steps)


def noisy_digits() -> Task:
    return _digits(_two_layers(564, 32, 10), noise=500, steps=1000)


def convolutional() -> Task:
    network = nn.Sequential(
        *(nn.Unflatten(1, (1, 8, 8)), nn.Conv2d(1, 8, 3), nn.BatchNorm2d(8), nn.ReLU()),
        *(nn.Conv2d(8, 16, 3), nn.ReLU(), nn.Flatten(), nn.Linear(256, 10)),
    )
    return _digits(network, noise=0, steps=500)


class Transformer(nn.Module):
    """Predicts each next character."""

    def __init__(self, context: int, width: int = 32) -> None:
        super().__init__()
        self.characters = nn.Embedding(128, width)
        self.positions = nn.Parameter(0.02 * torch.randn(context, width))
        options = {"dropout": 0.0, "batch_first": True, "norm_first": True}
        self.layers = nn.ModuleList(
            nn.TransformerEncoderLayer(width, 2, 2 * width, **options) for _ in range(2)
        )
        self.head = nn.Sequential(nn.LayerNorm(width), nn.Linear(width, 128))
        self.mask = nn.Transformer.generate_square_subsequent_mask(context)

    def forward(self, text: torch.Tensor) -> torch.Tensor:
        hidden = self.characters(text) + self.positions
        for layer in self.layers:
            hidden = layer(hidden, self.mask, is_causal=True)
        return self.head(hidden).flatten(0, 1)


def transformer(context: int = 16) -> Task:
    """The text is Python's own help, of which the last tenth is for the test."""
    text = torch.tensor(list(" ".join(" ".join(topics.values()).split()).encode("ascii", "ignore")))
    windows, split = text.unfold(0, context + 1, 1), len(text) * 9 // 10

    def draw(n: int = 16, low: int = 0, high: int = split) -> Examples:
        chosen = windows[torch.randint(low, high, (n,))]
        return chosen[:, :-1], chosen[:, 1:].flatten()

    test = draw(500, split + context, len(windows))
    return Task(Transformer(context), draw, test, nn.functional.cross_entropy, steps=600)


def final_loss(
    build: Callable[[], Task], optimizer: Callable, seed: int, **options: float
) -> float:
    torch.manual_seed(seed)
    network, draw, (x, y), loss, steps = build()
    built = optimizer(network.parameters(), **options)
    for _ in range(steps):
        inputs, targets = draw()
        built.zero_grad()
        loss(network(inputs), targets).backward()
        built.step()
    with torch.no_grad():
        return loss(network.eval()(x), y).item()


def main() -> None:
    torch.set_num_threads(1)
    print(f"Test loss at the end, the mean of {SEEDS} seeds. Adam's best rate is chosen on them.")
    print("| Task | Adam | AdamW | EGAdam | Adam at its best rate |\n|---|--:|--:|--:|--:|")
    for task in few_inputs, noisy_digits, dense_teacher, convolutional, transformer:
        run = functools.partial(final_loss, task)
        tuned = egd.sweep(
            functools.partial(run, torch.optim.Adam), {"lr": ADAM_RATES}, seeds=SEEDS, n_jobs=1
        )
        others = egd.sweep(
            run, {"optimizer": [torch.optim.AdamW, egd.torch.EGAdam]}, seeds=SEEDS, n_jobs=1
        )
        losses = tuned.mean()[ADAM_RATES.index(0.001)], *others.mean(), tuned.mean().min()
        cells = " | ".join(f"{loss:.3f}" for loss in losses)
        print(f"| {task.__name__} | {cells} at {tuned.best()['lr']} |", flush=True)


if __name__ == "__main__":
    main()
