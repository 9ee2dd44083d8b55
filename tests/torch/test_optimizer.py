import copy
import decimal
import io
import subprocess
import sys

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import egd

torch = pytest.importorskip("torch")
from egd.torch import EG  # noqa: E402

DTYPES = [torch.float64, torch.float32, torch.bfloat16, torch.float16]


def parameter(values, dtype=torch.float64):
    return torch.tensor(values, dtype=dtype, requires_grad=True)


def step(optimizer, *gradients):
    params = [param for group in optimizer.param_groups for param in group["params"]]
    for param, gradient in zip(params, gradients, strict=True):
        param.grad = torch.as_tensor(gradient, dtype=param.dtype)
    optimizer.step()


def exact(w, theta, magnitude):
    """One step of the two-weight rule, in 60 digits."""
    with decimal.localcontext(prec=60):
        w, theta, m = map(decimal.Decimal, (w, theta, magnitude))
        h = (w * w + 4 * m * m).sqrt()
        return float((h + w) / 2 * theta.exp() - (h - w) / 2 * (-theta).exp())


@settings(max_examples=25, deadline=None, derandomize=True)
@given(st.integers(0, 999), st.floats(0, 0.5), st.floats(1e-6, 3), st.sampled_from([None, False]))
def test_equals_the_core_rule(seed, lr, magnitude, foreach):
    rng = np.random.default_rng(seed)
    starts = [rng.normal(size=(2, 3)), np.zeros(4)]
    params = list(map(parameter, starts))
    optimizer = EG(params, lr, magnitude=magnitude, foreach=foreach)
    rule = egd.EG(lr, magnitude=magnitude)
    weights = [rule.init(start.shape, start) for start in starts]
    for _ in range(30):
        gradients = [rng.normal(size=start.shape) for start in starts]
        step(optimizer, *gradients)
        for each, gradient in zip(weights, gradients, strict=True):
            rule.step(each, gradient)
    for param, each in zip(params, weights, strict=True):
        np.testing.assert_allclose(param.detach(), each.value, rtol=1e-9, atol=1e-12)


@pytest.mark.parametrize(("dtype", "rtol"), [(torch.float64, 1e-13), (torch.float32, 1e-5)])
@pytest.mark.parametrize("w", [0, 2**-40, -0.5, 2**30, -(2**30)])
@pytest.mark.parametrize("theta", [2**-35, -1, 20, -20, -60])
@pytest.mark.parametrize("device", ["cpu", "cuda"][: 1 + torch.cuda.is_available()])
def test_is_accurate_for_tiny_steps_and_large_opposing_ones(dtype, rtol, w, theta, device):
    with torch.device(device):
        param = parameter([w], dtype)
        step(EG([param], 1, magnitude=0.125, fused=device == "cuda"), [-theta])
    assert param.item() == pytest.approx(exact(w, theta, 0.125), rel=rtol, abs=0)


@pytest.mark.parametrize("dtype", DTYPES)
def test_a_zero_gradient_changes_no_bit(dtype):
    param = parameter([0, 1e-4, -0.3, 77], dtype)
    before = param.clone()
    step(EG([param], 1, magnitude=0.3), [0, 0, 0, 0])
    assert torch.equal(param, before)


def test_groups_schedulers_and_closures():
    first, second, frozen, empty = (parameter(v) for v in ([1.0], 1.0, [1.0], []))
    groups = [
        {"params": [first, frozen, empty]},
        {"params": second, "lr": torch.tensor(0.25), "magnitude": 2, "maximize": True},
    ]
    optimizer = EG(groups, 0.5, magnitude=0.1)
    scheduler = torch.optim.lr_scheduler.ExponentialLR(optimizer, 0.5)

    def closure():
        optimizer.zero_grad()
        loss = first.sum() + second + empty.sum()
        loss.backward()
        return loss

    with torch.no_grad():
        assert optimizer.step(closure) == 2
    scheduler.step()
    optimizer.step(closure)
    assert first.item() == pytest.approx(exact(1, -0.75, 0.1))
    assert second.item() == pytest.approx(exact(1, 0.375, 2))
    assert frozen.item() == 1 and first.grad.item() == 1


@pytest.mark.parametrize("dtype", DTYPES)
def test_sparse_gradients_equal_dense_ones(dtype):
    torch.manual_seed(0)
    dense = torch.nn.Embedding(6, 3, dtype=dtype)
    sparse = copy.deepcopy(dense)
    sparse.sparse = True
    for table in dense, sparse:
        optimizer = EG(table.parameters(), 0.125, magnitude=0.5)
        for rows in [4, 1, 4], [], [1, 2]:
            optimizer.zero_grad()
            table(torch.tensor(rows, dtype=torch.long)).sum().backward()
            optimizer.step()
    assert sparse.weight.grad.is_sparse
    torch.testing.assert_close(sparse.weight, dense.weight)


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16])
def test_steps_below_the_precision_add_up(dtype):
    param = parameter([1.0], dtype)
    optimizer = EG([param], 2e-4, magnitude=0.1)
    for _ in range(500):
        step(optimizer, [-1])
    assert param.item() == pytest.approx(exact(1, 0.1, 0.1), rel=2**-8)


@pytest.mark.parametrize("dtype", DTYPES)
def test_follows_changes_from_outside(dtype):
    param = parameter([1.0, 1.0], dtype)
    optimizer = EG([param], 0.25, magnitude=0.1)
    step(optimizer, [1, 1])
    param.data[0] = -3
    step(optimizer, [1, 1])
    expected = [exact(-3, -0.25, 0.1), exact(1, -0.5, 0.1)]
    assert param.tolist() == pytest.approx(expected, rel=4 * torch.finfo(dtype).eps)


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("weights_first", [True, False])
def test_a_checkpoint_resumes_bit_for_bit(dtype, weights_first):
    def train(model, optimizer):
        for _ in range(20):
            optimizer.zero_grad()
            model(torch.ones(30, dtype=dtype)).square().sum().backward()
            optimizer.step()

    torch.manual_seed(0)
    model, resumed = (torch.nn.Linear(30, 4, dtype=dtype) for _ in range(2))
    optimizer = EG(model.parameters(), np.float64(0.002), magnitude=np.float32(0.1))
    train(model, optimizer)
    file = io.BytesIO()
    torch.save([model.state_dict(), optimizer.state_dict()], file)
    file.seek(0)
    other = EG(resumed.parameters(), 9, magnitude=9)
    loads = list(zip([resumed, other], torch.load(file, weights_only=True), strict=True))
    for target, state in loads if weights_first else reversed(loads):
        target.load_state_dict(state)
    clone = copy.deepcopy((model, optimizer))
    for pair in (model, optimizer), (resumed, other), clone:
        train(*pair)
    assert torch.equal(resumed.weight, model.weight)
    assert torch.equal(clone[0].weight, model.weight)


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize(
    ("gradient", "message"), [(1000, "lower lr"), (np.nan, "NaN"), (-np.inf, "infinity")]
)
def test_overflow_raises_and_changes_nothing(dtype, gradient, message):
    params = [parameter([1.0], dtype), parameter([2.0, 3.0], dtype)]
    optimizer = EG([{"params": param} for param in params], 1, magnitude=0.1)
    with pytest.raises(egd.DivergenceError, match=message):
        step(optimizer, [1], [gradient, 1])
    step(optimizer, [0], [0, 0])
    assert [param.tolist() for param in params] == [[1], [2, 3]]


def test_overflow_is_judged_in_the_parameters_dtype():
    with pytest.raises(egd.DivergenceError):
        step(EG([parameter([60000.0], torch.float16)], 1, magnitude=1), [-1])


def test_stays_on_each_parameters_device_and_dtype():
    params = [torch.ones(2, dtype=dtype, device="meta", requires_grad=True) for dtype in DTYPES]
    params.append(parameter([1.0]))
    optimizer = EG(params, 0.1, magnitude=1)
    for param in params:
        param.grad = torch.ones_like(param)
    optimizer.step()
    optimizer.load_state_dict(optimizer.state_dict())
    masters = [state["master"] for state in optimizer.state.values() if state]
    assert [(m.device.type, m.dtype) for m in masters] == [("meta", torch.float32)] * 2
    assert params[-1].item() == pytest.approx(exact(1, -0.1, 1))


@pytest.mark.parametrize(
    ("options", "error"),
    [
        ({"lr": -1}, ValueError),
        ({"lr": np.nan}, ValueError),
        ({"lr": "auto"}, TypeError),
        ({"magnitude": 0}, ValueError),
        ({"magnitude": np.inf}, ValueError),
        ({"params": [torch.ones(1, dtype=torch.complex64)]}, TypeError),
    ],
)
def test_bad_options_are_named_and_not_kept(options, error):
    good = {"params": [parameter([1.0])], "lr": 1, "magnitude": 1}
    with pytest.raises(error, match=next(iter(options))):
        EG(**good | options)
    optimizer = EG(**good)
    with pytest.raises(error, match=next(iter(options))):
        optimizer.add_param_group({"params": [parameter([1.0])]} | options)
    assert len(optimizer.param_groups) == 1


@pytest.mark.slow
def test_without_torch_the_import_names_the_extra():
    code = "import sys; sys.modules['torch'] = None; import egd.torch"
    result = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert "exponentiated-gradient[torch]" in result.stderr


@pytest.mark.parametrize("maximize", [False, True])
@pytest.mark.parametrize("where", ["argument", "group", "assigned"])
def test_weight_decay_adds_to_the_gradient(maximize, where):
    param, decay = parameter([2.0]), {"weight_decay": 0.25}
    groups = [{"params": [param]} | (decay if where == "group" else {})]
    options = decay if where == "argument" else {}
    optimizer = EG(groups, 0.5, magnitude=0.1, maximize=maximize, **options)
    if where == "assigned":
        optimizer.param_groups[0].update(decay)
    step(optimizer, [-1 if maximize else 1])
    assert param.item() == pytest.approx(exact(2, -0.5 * (1 + 0.25 * 2), 0.1))


def test_weight_decay_reaches_the_rows_without_a_sparse_gradient():
    param = parameter([1.0, 2.0])
    param.grad = torch.tensor([1.0, 0.0], dtype=param.dtype).to_sparse()
    EG([param], 0.5, magnitude=0.1, weight_decay=0.25).step()
    assert param.tolist() == pytest.approx([exact(1, -0.625, 0.1), exact(2, -0.25, 0.1)])


def test_another_optimizers_option_warns_and_other_keys_do_not(recwarn):
    optimizer = EG([{"params": parameter([1.0]), "name": "head", "momentum": 0}], 1, magnitude=1)
    step(optimizer, [1])
    assert not recwarn
    with pytest.warns(UserWarning, match="betas"):
        optimizer.add_param_group({"params": parameter([1.0]), "betas": (0.9, 0.99)})
    del optimizer.param_groups[1]
    optimizer.param_groups[0]["momentum"] = 0.9
    with pytest.warns(UserWarning, match="momentum"):
        step(optimizer, [1])


@pytest.mark.parametrize("fused", [False, True])
@pytest.mark.parametrize("dtype", [torch.int64, torch.uint8, torch.bool, torch.complex64])
def test_a_frozen_parameter_may_have_any_dtype(dtype, fused):
    frozen, param = torch.nn.Parameter(torch.ones(2, dtype=dtype), False), parameter([1.0])
    optimizer = EG([frozen, param], 0.5, magnitude=0.1, fused=fused)
    param.sum().backward()
    optimizer.step()
    optimizer.load_state_dict(optimizer.state_dict())
    assert param.item() == pytest.approx(exact(1, -0.5, 0.1)) and frozen.tolist() == [1, 1]
    if dtype.is_complex:
        frozen.requires_grad_().abs().sum().backward()
        with pytest.raises(TypeError, match="complex64"):
            optimizer.step()


def test_a_parameter_listed_twice_takes_one_step():
    param = parameter([1.0])
    with pytest.warns(UserWarning, match="duplicate"):
        optimizer = EG([param, param], 0.5, magnitude=0.1)
    step(optimizer, [1], [1])
    assert param.item() == pytest.approx(exact(1, -0.5, 0.1))


def test_load_state_dict_honours_its_hooks():
    param = parameter([1.0], torch.bfloat16)
    optimizer = EG([param], 1, magnitude=1)
    inner = optimizer.state_dict() | {"state": {0: {"master": torch.tensor([1 + 2**-12])}}}

    def double(optimizer):
        optimizer.state[param]["master"] *= 2

    optimizer.register_load_state_dict_pre_hook(lambda _, saved: saved["wrapped"])
    optimizer.register_load_state_dict_post_hook(double)
    for _ in range(2):
        optimizer.load_state_dict({"wrapped": inner})
        assert optimizer.state[param]["master"].item() == 2 + 2**-11


def test_a_state_dict_and_a_pickle_of_the_first_release_load():
    options = {"lr": 0.5, "magnitude": 0.1, "maximize": False, "foreach": None}
    param = parameter([2.0])
    optimizer = EG([{"params": param, "weight_decay": 0.25}], 9, magnitude=9)
    optimizer.load_state_dict({"state": {}, "param_groups": [options | {"params": [0]}]})
    step(optimizer, [0])
    assert param.item() == pytest.approx(exact(2, -0.25, 0.1))

    param, unpickled = parameter([2.0]), EG.__new__(EG)
    groups = [options | {"params": [param]}]
    unpickled.__setstate__({"defaults": options, "state": {}, "param_groups": groups})
    step(unpickled, [1])
    assert param.item() == pytest.approx(exact(2, -0.5, 0.1))


def test_a_magnitude_that_rounds_to_zero_leaves_no_nan():
    param = parameter([0.0], torch.float32)
    with pytest.raises(egd.DivergenceError):
        step(EG([param], 1, magnitude=1e-60), [1])
    assert param.item() == 0


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
@pytest.mark.parametrize("lr", [0.01, 20])  # the larger needs a trial step
def test_temporary_memory_is_less_than_the_parameters(dtype, lr):
    param = torch.zeros(1000, 1000, dtype=dtype, requires_grad=True)
    optimizer = EG([param], lr, magnitude=1e-9)
    step(optimizer, torch.zeros_like(param))
    param.grad[0, 0] = 4.25
    activities = [torch.profiler.ProfilerActivity.CPU]
    with torch.profiler.profile(activities=activities, profile_memory=True) as profile:
        optimizer.step()
    events = [e for e in profile.profiler.kineto_results.events() if e.name() == "[memory]"]
    peak = np.cumsum([e.nbytes() for e in sorted(events, key=lambda e: e.start_ns())]).max()
    assert 0 < peak < 0.75 * param.nbytes
