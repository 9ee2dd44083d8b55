import copy
import io
import pickle

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import egd

torch = pytest.importorskip("torch")
from egd.torch import EG, EGAdam  # noqa: E402

DTYPES = [torch.float64, torch.float32, torch.bfloat16, torch.float16]
BOTH = pytest.mark.parametrize(
    "build", [lambda params: EG(params, 0.1, magnitude=0.1), EGAdam], ids=["EG", "EGAdam"]
)


def reference(w, gradients, lr=0.03, betas=(0.9, 0.999), eps=1e-8, magnitude=None, weight_decay=0):
    m = magnitude or 0.3 * np.abs(w).mean() or 1 / 60
    mean = square = 0
    for t, gradient in enumerate(gradients, start=1):
        gradient = gradient + weight_decay * w
        mean = betas[0] * mean + (1 - betas[0]) * gradient
        square = betas[1] * square + (1 - betas[1]) * gradient**2
        direction = mean / (1 - betas[0] ** t) / (np.sqrt(square / (1 - betas[1] ** t)) + eps)
        w = 2 * m * np.sinh(np.arcsinh(w / (2 * m)) - lr * direction)
    return w


def step(optimizer, *gradients):
    params = [param for group in optimizer.param_groups for param in group["params"]]
    for param, gradient in zip(params, gradients, strict=True):
        param.grad = None if gradient is None else torch.as_tensor(gradient, dtype=param.dtype)
    optimizer.step()


@pytest.mark.parametrize(("dtype", "rtol"), [(torch.float64, 1e-10), (torch.float32, 2e-4)])
@pytest.mark.parametrize("lr", [1e-4, 0.03, 0.3, 1.5])  # for each of the formulas
@given(
    seed=st.integers(0, 999),
    betas=st.sampled_from([(0.9, 0.999), (0.0, 0.0), (0.9, 0.5), (0.5, 0.9)]),
    magnitude=st.sampled_from([None, 0.5]),
    weight_decay=st.sampled_from([0, 0.01]),
    sign=st.sampled_from([1, -1]),
)
def test_equals_the_equation(dtype, rtol, lr, seed, betas, magnitude, weight_decay, sign):
    rng = np.random.default_rng(seed)
    starts = [rng.normal(size=(2, 3)), np.zeros(4), 1e-3 * rng.normal(size=())]
    gradients = [rng.normal(size=(6, *np.shape(start))) for start in starts]
    params = [torch.tensor(start, dtype=dtype, requires_grad=True) for start in starts]
    options = {"betas": betas, "eps": 1e-3, "magnitude": magnitude, "weight_decay": weight_decay}
    optimizer = EGAdam(params, lr, maximize=sign < 0, **options)
    for each in zip(*gradients, strict=True):
        step(optimizer, *(sign * gradient for gradient in each))
    for param, start, each in zip(params, starts, gradients, strict=True):
        expected = reference(start, each, lr, **options)
        np.testing.assert_allclose(param.detach(), expected, rtol, rtol * np.abs(expected).max())


@pytest.mark.parametrize("dtype", DTYPES)
def test_large_and_strided_tensors_each_have_their_own_magnitude(dtype):
    torch.manual_seed(0)
    params = [torch.randn(300, 200).T, 0.01 * torch.randn(40_001), torch.randn(0, 2)]
    params = [param.to(dtype).requires_grad_() for param in params]
    starts = [param.detach().double().numpy().copy() for param in params]
    gradients = [torch.randn(3, *param.shape).to(dtype) for param in params]
    optimizer = EGAdam(params)
    for each in zip(*gradients, strict=True):
        step(optimizer, *each)
    tolerance = max(torch.finfo(dtype).eps, 1e-5)
    for param, start, each in zip(params[:2], starts, gradients, strict=False):
        expected = reference(start, each.double().numpy())
        np.testing.assert_allclose(param.detach().double(), expected, tolerance, 1e-6)


def test_the_largest_direction_is_taken_exactly():
    """A gradient that grows by beta2/beta1 a step gives Adam its longest steps."""
    gradients = (0.999 / 0.9) ** np.arange(200.0)[:, None] * np.array([1, -1])
    param = torch.tensor([1.0, -2.0], dtype=torch.float64, requires_grad=True)
    optimizer = EGAdam([param])
    for gradient in gradients:
        step(optimizer, gradient)
    np.testing.assert_allclose(param.detach(), reference(np.array([1, -2]), gradients), 1e-11)


def test_a_parameter_counts_its_own_steps_and_is_measured_at_the_first():
    early, late = (torch.ones(1, dtype=torch.float64, requires_grad=True) for _ in range(2))
    optimizer = EGAdam([early, late])
    step(optimizer, [1], None)
    optimizer.load_state_dict(optimizer.state_dict())
    late.data[0] = 50
    step(optimizer, [2], [3])
    assert early.item() == pytest.approx(reference(1.0, [1, 2]))
    assert late.item() == pytest.approx(reference(50.0, [3]))


@pytest.mark.parametrize("dtype", DTYPES)
def test_a_sparse_gradient_moves_only_its_rows(dtype):
    table = torch.nn.Embedding.from_pretrained(torch.ones(3, 2, dtype=dtype), False, sparse=True)
    optimizer = EGAdam(table.parameters())
    for rows in [0, 1], [1, 1]:
        optimizer.zero_grad()
        table(torch.tensor(rows)).sum().backward()
        optimizer.step()
    expected = [reference(1.0, [1]), reference(1.0, [1, 2]), 1]
    assert table.weight[:, 0].tolist() == pytest.approx(expected, rel=4 * torch.finfo(dtype).eps)


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("fault", ["nan", "square", "weight"])
def test_a_refused_step_changes_nothing(dtype, fault):
    params = [torch.ones(2, dtype=dtype, requires_grad=True) for _ in range(2)]
    optimizer = EGAdam([{"params": param} for param in params])
    step(optimizer, [1, 2], [3, 4])
    before = copy.deepcopy((params, optimizer.state_dict()["state"]))
    huge = np.inf if dtype == torch.float16 else torch.finfo(dtype).max / 2
    optimizer.param_groups[1]["lr"] = 5000 if fault == "weight" else 0.03
    with pytest.raises(egd.DivergenceError):
        step(optimizer, [1, 1], [1, {"nan": np.nan, "square": huge, "weight": 1}[fault]])
    torch.testing.assert_close((params, optimizer.state_dict()["state"]), before, rtol=0, atol=0)


def train(model, optimizer, steps=20):
    for _ in range(steps):
        optimizer.zero_grad()
        model(torch.ones(30, dtype=model.weight.dtype)).square().sum().backward()
        optimizer.step()


@pytest.mark.parametrize("dtype", DTYPES)
def test_a_checkpoint_and_a_pickle_resume_bit_for_bit(dtype):
    torch.manual_seed(0)
    model, resumed = (torch.nn.Linear(30, 4, dtype=dtype) for _ in range(2))
    optimizer = EGAdam(model.parameters(), np.float64(0.01), betas=[np.float32(0.5), 0.9])
    train(model, optimizer)
    torch.save([model.state_dict(), optimizer.state_dict()], file := io.BytesIO())
    other = EGAdam(resumed.parameters())
    states = torch.load(io.BytesIO(file.getvalue()), weights_only=True)
    for target, state in zip([resumed, other], states, strict=True):
        target.load_state_dict(state)
    clone = pickle.loads(pickle.dumps((model, optimizer)))
    for pair in (model, optimizer), (resumed, other), clone:
        train(*pair)
    assert torch.equal(resumed.weight, model.weight) and torch.equal(clone[0].weight, model.weight)


@BOTH
@pytest.mark.parametrize("call", ["state_dict", "load_state_dict", "step"])
def test_state_that_is_made_under_inference_mode_can_be_stepped(build, call):
    model = torch.nn.Linear(30, 2, dtype=torch.bfloat16)
    optimizer = build(model.parameters())
    model.weight.grad = torch.ones_like(model.weight)
    with torch.inference_mode():
        getattr(optimizer, call)(*[optimizer.state_dict()] if call == "load_state_dict" else [])
    before = model.weight.clone()
    train(model, optimizer, 1)
    assert not torch.equal(model.weight, before)


@BOTH
@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
def test_a_lazy_module_is_stepped_once_it_has_weights(build, dtype):
    lazy = torch.nn.LazyLinear(2, dtype=dtype)
    optimizer = build(lazy.parameters())
    optimizer.load_state_dict(optimizer.state_dict())
    lazy(torch.ones(30, dtype=dtype))
    plain = copy.deepcopy(lazy)
    train(lazy, optimizer, 2)
    train(plain, build(plain.parameters()), 2)
    assert torch.equal(lazy.weight, plain.weight)


@BOTH
def test_autograd_sees_that_a_step_changed_the_weights(build):
    param = torch.ones(2, requires_grad=True)
    loss = (param * param).sum()
    step(build([param]), [1, 1])
    with pytest.raises(RuntimeError, match="inplace"):
        loss.backward()


@pytest.mark.filterwarnings("error")
def test_a_scheduler_may_cycle_the_momentum():
    model = torch.nn.Linear(30, 2)
    optimizer = EGAdam(model.parameters())
    scheduler = torch.optim.lr_scheduler.OneCycleLR(optimizer, 0.03, total_steps=200)
    for _ in range(200):
        train(model, optimizer, 1)
        scheduler.step()
    assert model(torch.ones(30)).abs().max() < 0.01


@pytest.mark.slow
def test_a_compiled_step_is_the_plain_one():
    torch.compiler.reset()
    param = torch.ones(1, dtype=torch.float64, requires_grad=True)
    param.grad = torch.ones_like(param)
    compiled = torch.compile(EGAdam([param]).step, backend="aot_eager")
    for _ in range(12):
        compiled()
    assert param.item() == pytest.approx(reference(1.0, [1] * 12))


@pytest.mark.slow
def test_a_dtensor_has_the_magnitude_of_the_whole(tmp_path):
    from torch.distributed import tensor as dt

    store = torch.distributed.FileStore(str(tmp_path / "store"), 1)
    torch.distributed.init_process_group("gloo", store=store, rank=0, world_size=1)
    try:
        start, mesh = torch.arange(4.0), dt.init_device_mesh("cpu", (1,))
        param = torch.nn.Parameter(dt.distribute_tensor(start.clone(), mesh, [dt.Shard(0)]))
        param.grad = torch.ones_like(param)
        optimizer = EGAdam([param])
        for _ in range(2):
            optimizer.step()
            optimizer.load_state_dict(optimizer.state_dict())
        expected = reference(start.numpy(), [1, 1])
        np.testing.assert_allclose(param.full_tensor().detach(), expected, rtol=1e-5)
    finally:
        torch.distributed.destroy_process_group()


@pytest.mark.parametrize(
    "options",
    [{"lr": -1}, {"betas": (0.9, 1)}, {"betas": 0.9}, {"eps": 0}, {"magnitude": 0}],
    ids=str,
)
def test_bad_options_are_named(options):
    with pytest.raises((TypeError, ValueError), match=next(iter(options))):
        EGAdam([torch.ones(1, requires_grad=True)], **options)


def test_it_goes_on_from_adams_running_means():
    param = torch.ones(1, dtype=torch.float64, requires_grad=True)
    adam, optimizer = torch.optim.Adam([param], lr=0), EGAdam([param])
    step(adam, [1])
    optimizer.load_state_dict(adam.state_dict())
    optimizer.param_groups[0]["lr"] = 0.03
    step(optimizer, [-1])
    direction = (0.9 * 0.1 - 0.1) / (1 - 0.9**2)  # the mean square is 1
    assert param.item() == pytest.approx(0.6 * np.sinh(np.arcsinh(1 / 0.6) - 0.03 * direction))
