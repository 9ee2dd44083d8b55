"""``egd.torch`` beside Adam. Run as a script, this also measures a GPU if there is one."""

import statistics
import time
from collections.abc import Callable

import torch
from timing import Contender, race, report

import egd.torch


def _parameters(shapes: list[tuple[int, ...]], **where: object) -> list[torch.Tensor]:
    params = [torch.nn.Parameter(0.02 * torch.randn(shape, **where)) for shape in shapes]
    for param in params:
        param.grad = 0.01 * torch.randn_like(param)
    return params


def optimizer(repeats: int) -> None:
    """One step over 10 million float32 weights on one core."""
    torch.set_num_threads(1)

    def contender(built: torch.optim.Optimizer) -> Contender:
        return Contender(lambda: built, lambda _: len([built.step() for _ in range(3)]))

    params = _parameters([(500, 500)] * 40)
    contenders = {
        "Adam": contender(torch.optim.Adam(params)),
        "EG": contender(egd.torch.EG(params, 0.1, magnitude=0.01)),
        "EGAdam": contender(egd.torch.EGAdam(params)),
    }
    seconds = race("PyTorch step, 40 tensors of 500 by 500", contenders, repeats)
    for name, target in ("EG", 0.8), ("EGAdam", 0.6):
        report(f"{name} / Adam, throughput", seconds["Adam"] / seconds[name], at_least=target)


def _gpt2_shapes(width: int = 768) -> list[tuple[int, ...]]:
    layers = [(width, 3 * width), (width, width), (width, 4 * width), (4 * width, width)]
    block = [*layers, *((outputs,) for _, outputs in layers), *[(width,)] * 4]
    return [(50_257, width), (1024, width), *block * 12, (width,), (width,)]


def _measure(step: Callable[[], object], repeats: int, steps: int = 20) -> tuple[float, int]:
    """Return the median seconds a step, host and device together, and the temporary bytes."""
    for _ in range(3):
        step()
    torch.cuda.reset_peak_memory_stats()
    held, timings = torch.cuda.memory_allocated(), []
    for _ in range(repeats):
        torch.cuda.synchronize()
        started = time.perf_counter()
        for _ in range(steps):
            step()
        torch.cuda.synchronize()
        timings.append((time.perf_counter() - started) / steps)
    return statistics.median(timings), torch.cuda.max_memory_allocated() - held


def _captured(step: Callable[[], object]) -> Callable[[], None]:
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        step()
    return graph.replay


def gpu(repeats: int = 7) -> None:
    """One step over the 124 million weights of GPT-2, in its 148 tensors."""
    for dtype in torch.float32, torch.bfloat16:
        print(f"\nPyTorch {torch.__version__}, {torch.cuda.get_device_name()}, {dtype}")
        params = _parameters(_gpt2_shapes(), device="cuda", dtype=dtype)
        fused = egd.torch.EG(params, 0.01, magnitude=0.01, fused=True)
        steps = {
            "fused Adam": torch.optim.Adam(params, 1e-6, fused=True).step,
            "EG": egd.torch.EG(params, 0.01, magnitude=0.01).step,
            "EGAdam": egd.torch.EGAdam(params, 1e-4).step,
            "fused EG": fused.step,
            "fused EG, compiled": torch.compile(fused.step, fullgraph=True),
        }
        results = {name: _measure(step, repeats) for name, step in steps.items()}
        results["fused EG, CUDA graph"] = _measure(_captured(fused.step), repeats)
        if fused.skipped_steps:
            raise RuntimeError("steps were skipped, so the times mean nothing")
        adam, _ = results.pop("fused Adam")
        print(f"  fused Adam: {1e3 * adam:.2f} ms")
        for name, (seconds, temporary) in results.items():
            report(
                f"{name} / fused Adam, time",
                seconds / adam,
                at_most=2 if "compiled" in name else None,
            )
            share = temporary / sum(param.nbytes for param in params)
            report(f"{name}, memory / parameters", share, at_most=1)


if __name__ == "__main__":
    optimizer(5)
    if torch.cuda.is_available():
        gpu()
