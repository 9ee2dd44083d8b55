"""Large, strided, fused, compiled and sharded steps: on the CPU, and on a GPU if there is one."""

import subprocess
import sys
import warnings
from pathlib import Path

import pytest

import egd

torch = pytest.importorskip("torch")
from egd.torch import EG  # noqa: E402

needs_gpu = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA device")
devices = pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=needs_gpu)])
both_paths = pytest.mark.parametrize("fused", [False, True])
two_dtypes = pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
TOLERANCE = {torch.float64: 1e-13, torch.float32: 2e-6, torch.bfloat16: 4e-3, torch.float16: 5e-4}


def reference(w, gradient, lr, magnitude=0.1, weight_decay=0.0):
    """One step of the two-weight rule, in float64."""
    w = w.detach().double()
    theta = -lr * (gradient.double() + weight_decay * w)
    total = (w * w + 4 * magnitude**2).sqrt()
    return (total + w) / 2 * theta.exp() - (total - w) / 2 * (-theta).exp()


def assert_near(actual, expected):
    tolerance = TOLERANCE[actual.dtype]
    torch.testing.assert_close(actual.double(), expected, rtol=tolerance, atol=tolerance / 10)


def with_gradients(tensors):
    for tensor in tensors:
        tensor.requires_grad_().grad = torch.randn_like(tensor)
    return tensors


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


@devices
@both_paths
@pytest.mark.parametrize("dtype", TOLERANCE)
@pytest.mark.parametrize("lr", [0.05, 0.2])  # every exponent is small, or not
def test_every_layout_equals_the_reference(device, fused, dtype, lr):
    def draw(*shape):
        return torch.randn(shape, device=device, dtype=dtype)

    whole = draw(300, 200)
    gaps = whole[:, 1::2].clone()
    params = [draw(2, 40_001), draw(), draw(0, 3), draw(5001)[1:], draw(150, 200).T, whole[:, ::2]]
    params += [draw(8, 4, 30, 30).to(memory_format=torch.channels_last), draw(3, 5)]
    with_gradients(params := params + [draw(7) for _ in range(140)])
    params[7].grad = draw(5, 3).T
    expected = [param.clone() for param in params]
    optimizer = EG(params, lr, magnitude=0.1, weight_decay=0.5, fused=fused)
    for _ in range(2):
        optimizer.step()
        expected = [
            reference(w, p.grad, lr, 0.1, 0.5) for w, p in zip(expected, params, strict=True)
        ]
    for param, weights in zip(params, expected, strict=True):
        assert_near(param, weights)
    assert torch.equal(whole[:, 1::2], gaps)


@devices
@both_paths
@two_dtypes
@pytest.mark.parametrize("fault", [float("nan"), 1000.0])
@pytest.mark.parametrize("index", [5, -1])
def test_one_bad_weight_stops_the_whole_step(device, fused, dtype, fault, index):
    params = with_gradients([torch.randn(n, device=device, dtype=dtype) for n in (9, 50_001)])
    before = [param.clone() for param in params]
    optimizer = EG([{"params": param} for param in params], 0.1, magnitude=0.1, fused=fused)
    params[1].grad[index] = fault
    with pytest.warns(RuntimeWarning) if fused else pytest.raises(egd.DivergenceError):
        optimizer.step()
        assert optimizer.skipped_steps == 1
        optimizer.step()
    assert all(map(torch.equal, params, before))
    params[1].grad[index] = 0
    optimizer.step()
    assert optimizer.skipped_steps == 2 * fused
    for param, start in zip(params, before, strict=True):
        assert_near(param, reference(start, param.grad, 0.1))


@devices
@pytest.mark.parametrize("dtype", TOLERANCE)
def test_a_fused_step_keeps_small_steps_outside_changes_and_zeros(device, dtype):
    param = torch.ones(3, device=device, dtype=dtype, requires_grad=True)
    param.grad = torch.tensor([1, 1, 0], device=device, dtype=dtype)
    optimizer = EG([param], 2e-4, magnitude=0.1, maximize=True, fused=True)
    for _ in range(100):
        optimizer.step()
    param.data[1] = 5
    optimizer.step()
    expected = reference(param.new_tensor([1, 5]), torch.tensor([-101, -1], device=device), 2e-4)
    assert param[:2].tolist() == pytest.approx(expected.tolist(), rel=max(TOLERANCE[dtype], 1e-5))
    assert param[2] == 1


@devices
@two_dtypes
def test_a_fused_step_takes_sparse_gradients(device, dtype):
    param = torch.randn(6, 3, device=device, dtype=dtype, requires_grad=True)
    torch.nn.functional.embedding(
        param.new_tensor([4, 1, 4]).long(), param, sparse=True
    ).sum().backward()
    expected = reference(param, param.grad.to_dense(), 0.1)
    EG([param], 0.1, magnitude=0.1, fused=True).step()
    assert_near(param, expected)


@pytest.mark.slow
@devices
@pytest.mark.parametrize(
    ("dtype", "backend", "as_lr"),
    [(torch.float32, "aot_eager", torch.tensor), (torch.bfloat16, "inductor", float)],
)
@pytest.mark.filterwarnings("ignore:Detected call of `lr_scheduler")
def test_a_fused_step_compiles_whole_and_follows_a_scheduler(device, dtype, backend, as_lr):
    torch.compiler.reset()
    params = with_gradients([torch.randn(n, device=device, dtype=dtype) for n in (3, 5000)])
    expected = [param.clone() for param in params]
    optimizer = EG(params, as_lr(0.125), magnitude=0.1, fused=True)
    scheduler = torch.optim.lr_scheduler.ExponentialLR(optimizer, 0.5)
    # A scheduler wraps the instance's step in a function that torch.compile refuses.
    step = torch.compile(lambda: EG.step(optimizer), fullgraph=True, backend=backend)
    for _ in range(12):  # more than torch.compile would recompile
        step()
        scheduler.step()
    params[0].grad[0] = torch.nan
    step()
    assert optimizer.skipped_steps == 1
    params[0].grad[0] = 0
    for param, start in zip(params, expected, strict=True):
        expected = reference(start, param.grad, 0.25 * (1 - 0.5**12))
        torch.testing.assert_close(param[1:], expected[1:].to(dtype))


@pytest.mark.slow
def test_a_compiled_step_that_is_not_fused_still_raises():
    torch.compiler.reset()
    (param,) = with_gradients([torch.randn(3)])
    expected = reference(param, param.grad, 0.1)
    step = torch.compile(EG([param], 0.1, magnitude=0.1).step, backend="aot_eager")
    step()
    param.grad[0] = torch.nan
    with pytest.raises(egd.DivergenceError):
        step()
    assert_near(param, expected)


@needs_gpu
@two_dtypes
@pytest.mark.parametrize("lr", [0.125, "tensor"])
def test_a_fused_step_never_waits_and_replays_in_a_cuda_graph(dtype, lr):
    param = torch.randn(5000, device="cuda", dtype=dtype, requires_grad=True)
    start, slope = param.detach().clone(), torch.randn_like(param)
    rate = torch.tensor(0.125, device="cuda") if lr == "tensor" else lr
    optimizer = EG([param], rate, magnitude=0.1, fused=True)

    def train():
        optimizer.zero_grad()
        (param * slope).sum().backward()
        optimizer.step()

    stream, graph = torch.cuda.Stream(), torch.cuda.CUDAGraph()
    stream.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(stream):
        train()
        torch.cuda.set_sync_debug_mode("error")
        try:
            train()
        finally:
            torch.cuda.set_sync_debug_mode("default")
    with torch.cuda.graph(graph, stream=stream):
        train()
    graph.replay()
    _reused = [torch.zeros(5, dtype=torch.int64).pin_memory() for _ in range(50)]
    rate *= 2  # only a tensor changes in the graph
    graph.replay()
    expected = reference(start, slope, 0.625 if lr == "tensor" else 0.5)
    slope[0] = torch.nan
    graph.replay()
    assert optimizer.skipped_steps == 1
    torch.testing.assert_close(param, expected.to(dtype))


@pytest.mark.parametrize(
    ("first", "option"),
    [
        (torch.bfloat16, None),
        (torch.bfloat16, "flatten_optimizer_state_dict"),
        (torch.bfloat16, "full_state_dict"),
        (torch.float32, None),
    ],
)
@pytest.mark.filterwarnings("ignore:torch.distributed is")
def test_a_distributed_checkpoint_resumes_with_mixed_precision(first, option, tmp_path):
    from torch.distributed import checkpoint
    from torch.distributed.checkpoint import state_dict as sd

    options = sd.StateDictOptions(**{option: True} if option else {})

    def build(lr):
        model = torch.nn.ModuleList(
            torch.nn.Linear(3, 2, dtype=d) for d in [first, torch.float] * 2
        )
        return model, EG(model.parameters(), lr, magnitude=0.1)

    def state_of(model, optimizer):
        return dict(zip("mo", sd.get_state_dict(model, optimizer, options=options), strict=True))

    def train(model, optimizer):
        for _ in range(20):  # each step is too small for bfloat16, and two layers take none
            for param in model[:2].parameters():
                param.grad = torch.ones_like(param)
            optimizer.step()
        optimizer.zero_grad()
        return [*model.parameters(), *optimizer.state_dict()["state"].get(0, {}).values()]

    saved, fresh = build(1e-3), build(0.5)
    train(*saved)
    checkpoint.save(state_of(*saved), checkpoint_id=tmp_path)
    checkpoint.load(state := state_of(*fresh), checkpoint_id=tmp_path)
    sd.set_state_dict(
        *fresh, model_state_dict=state["m"], optim_state_dict=state["o"], options=options
    )
    torch.testing.assert_close(train(*fresh), train(*saved), rtol=0, atol=0)


def check_shards(rank, size, device, folder):
    from torch.distributed import tensor as dt

    backend = "nccl" if device == "cuda" else "gloo"
    store = torch.distributed.FileStore(str(folder / "store"), size)
    torch.distributed.init_process_group(backend, store=store, rank=rank, world_size=size)
    try:
        mesh = dt.init_device_mesh(device, (size,))
        for dtype, path in zip(
            2 * [torch.float32, torch.bfloat16], ["plain"] * 2 + ["fused", "compiled"], strict=True
        ):
            torch.manual_seed(0)
            starts = [torch.randn(n, 3, dtype=dtype, device=device) for n in (5, 1, 4)]
            slopes = [torch.randn_like(start) for start in starts]
            placements = [[dt.Shard(0)], [dt.Shard(0)], [dt.Replicate()]]
            params = [
                torch.nn.Parameter(dt.distribute_tensor(start.clone(), mesh, placement))
                for start, placement in zip(starts, placements, strict=True)
            ]
            for param, slope in zip(params, slopes, strict=True):
                param.grad = dt.distribute_tensor(slope.clone(), mesh, param.placements)
            params[2].grad = dt.DTensor.from_local(slopes[2] / size, mesh, [dt.Partial()])
            optimizer = EG(params, 0.1, magnitude=0.1, fused=path != "plain")
            step = optimizer.step
            if path == "compiled":
                step = torch.compile(step, fullgraph=True, backend="aot_eager")
            step()
            optimizer.load_state_dict(optimizer.state_dict())
            step()
            if rank == 0:
                params[0].grad.to_local()[0, 0] = torch.nan
            refused = pytest.raises(egd.DivergenceError)
            with refused if path == "plain" else warnings.catch_warnings(action="ignore"):
                step()
                assert optimizer.skipped_steps == 1
            for param, start, slope in zip(params, starts, slopes, strict=True):
                assert_near(param.full_tensor(), reference(start, slope, 0.2))
    finally:
        torch.distributed.destroy_process_group()


@pytest.mark.slow
@needs_gpu
def test_dtensors_on_a_gpu(tmp_path):
    check_shards(0, 1, "cuda", tmp_path)


@pytest.mark.slow
def test_two_ranks_step_together_or_not_at_all(tmp_path):
    ranks = [
        subprocess.Popen([sys.executable, __file__, str(rank), str(tmp_path)]) for rank in (0, 1)
    ]
    try:
        assert [rank.wait(300) for rank in ranks] == [0, 0]
    finally:
        for rank in ranks:
            rank.kill()


if __name__ == "__main__":
    check_shards(int(sys.argv[1]), 2, "cpu", Path(sys.argv[2]))
