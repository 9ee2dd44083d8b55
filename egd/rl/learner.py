"""What all reinforcement learners share: a critic, one step of it, and its saved form."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy import ndarray  # by name: a look-up in NumPy is slow enough to show in a step

from egd import _checks
from egd._intrinsics import flush_denormals, restore_denormals
from egd._jit import bind
from egd._compile.kernels import Kernels
from egd._compile.parcel import Parcel, opened
from egd.features.reader import FILLED, HashedReader, fill, reader_for
from egd.features.rows import SparseRows
from egd._pacing import blocks
from egd.rl.critic import Critic, Options
from egd.rl.settings import Correction, CriticSettings, Trace
from egd.rl.traces import Traces
from egd.rl.traces.dense import DenseTraces
from egd.rl.traces.single import SingleTraces
from egd.rl.variants import GradientCritic, TrueOnlineCritic
from egd._steps import choose
from egd.rl.steps.base import TDMethod
from egd.updaters.base import Updater

# What a weight takes once all are in use: itself, its trace, an eager step and a read of `weights`.
_BYTES_A_WEIGHT, _BYTES_FOR_AUTO = 8 + 44 + 16 + 40, 56


class CriticLearner(CriticSettings):
    """Base of the reinforcement learners."""

    _kernels: Kernels[Any]
    _n_values: int  # that a state has

    def __init__(
        self,
        features: Any,
        rows: tuple[int, ...],
        updater: Updater,
        *,
        gamma: Any,
        lam: Any,
        trace: Trace | None,
        correction: Correction | None = None,
        average_reward: bool = False,
        initial_value: Any = 0.0,
    ) -> None:
        reader = reader_for(features)
        if correction is not None:
            _checks.choice(correction, "correction", ("emphatic", "tdrc"))
        self._correction = correction
        self._n_values = rows[0] if rows else 1
        size = self._n_values * reader.n_features
        _check_memory(size, updater, features)
        super().__init__(reader, updater, ((*rows, reader.n_features),))
        options = Options(
            False,
            False,
            correction == "emphatic",
            _checks.flag(average_reward, "average_reward"),
        )
        self._table.debts = traces = self._new_traces(size)
        self._step = self._new_step()
        self._critic = Critic.of(
            self._table.rule, self._step, traces, options, size, correction == "tdrc"
        )
        self._kernels = Kernels(None)
        self.gamma, self.lam, self.initial_value = gamma, lam, initial_value
        usual = "accumulating" if correction else reader.default_trace  # as corrections are derived
        self._set_trace(usual if trace is None else trace)
        # `Hashed` may code one state in two ways, as it learns how to fill gaps.
        self._critic.path.state["watched"] = not isinstance(reader, HashedReader)

    def _take(
        self, kernel: Callable[..., float], state: Any, next_state: Any, ended: bool, *given: Any
    ) -> float:
        """Return ``kernel(learner, reader, state, next_state, *given)``, which learns one step.

        The kernel returns NaN for a bad state or an overflow, and this raises the error.
        """
        reader = self._reader
        with self._lock:
            x = reader.prepare(state, "state", 0)
            y = FILLED if ended else reader.prepare(next_state, "next_state", 1)
            try:
                result = self._kernels[kernel](reader.parcel, x, y, *given)
            except Exception:  # from a user's updater, with this step's traces already marked
                self.reset_traces()
                raise
            if result != result:
                self._check_vector(x, "state")
                self._check_vector(y, "next_state")
                raise self._diverged()
            if type(state) is not ndarray and type(state) is not int:
                reader.remember(state)
            if self._unwatched:
                self._watch(reader.buffers[0].held().values)
        return result

    def _values(self, state: Any) -> np.ndarray:
        """Return a state's value for each action, or for each prediction."""
        reader, values = self._reader, np.empty(self._n_values)
        with self._lock:
            x = reader.prepare(state, "state", 0)
            if self._kernels[_read_state](reader.parcel, x, reader.n_features, values):
                return values
        self._check_vector(x, "state")
        raise self._overflowed(f"state{self._which(np.isfinite(values).argmin())}")

    def _which(self, index: Any) -> str:
        """Name one of several predictions, for an error."""
        return ""

    def _check_vector(self, vector: np.ndarray, name: str) -> None:
        if vector is not FILLED:
            self._reader.check(vector, name)

    def _diverged(self, where: str = "") -> Exception:
        return self._table.diverged(where)

    def _many_values(self, states: Any) -> np.ndarray:
        batch = self._reader.batch(states, "states")
        batch.check()
        values = np.empty((batch.length, self._n_values))
        done = np.zeros(1, np.int64)
        for start, stop in blocks(batch.length, batch.block, done):
            with self._lock:
                rows = batch.sparse(start, stop)
                arguments = self._critic, rows, self._reader.n_features, values[start:stop]
                bind(_read_rows, *arguments, release_gil=True)(*arguments)
            done[0] = stop
        if not np.isfinite(values).all():
            raise self._overflowed(f"row {np.argwhere(~np.isfinite(values))[0, 0]} of states")
        return values

    def _admit(self, updater: Updater) -> None:
        choose.td_method(updater, self._table.rule, self._per_weight(updater))
        if choose.adapts(updater):
            _check_memory(math.prod(self._table.shapes[0]), updater, self._reader.features)

    def _change_updater(self, updater: Updater, switches: bool) -> None:
        before = [(owner, vars(owner).copy()) for owner in (self, self._table)]
        try:
            super()._change_updater(updater, switches)
        except BaseException:  # such as no memory for the new method
            for owner, attributes in before:
                vars(owner).update(attributes)
            self._kernels.refill(self._contents())
            raise

    def _per_weight(self, updater: Updater) -> bool:
        return self._correction == "tdrc" and choose.adapts(updater)

    def _new_traces(self, size: int) -> Traces:
        return DenseTraces.of(1, size) if self._correction == "tdrc" else SingleTraces.of(size)

    def _new_step(self) -> TDMethod:
        table: Any = self._table
        kind = choose.td_method(self.updater, table.rule, table.per_weight)
        size = math.prod(table.shapes[0])
        return kind.of(self.updater, table.rule, table.debts.n_predictions(), size)

    def _assemble(self) -> None:
        old = self._critic
        kind = TrueOnlineCritic if old.options.dutch else Critic
        kind = GradientCritic if self._correction == "tdrc" else kind
        self._critic = kind(*old._replace(rule=self._table.rule, step=self._step))
        contents = self._contents()
        same_types = kind is type(old) and type(self._step) is type(old.step)
        if same_types:
            self._kernels.refill(contents)
        else:
            self._kernels = Kernels(contents)

    def _contents(self) -> Any:
        """Return what the kernels take: a named tuple that holds the current ``critic``."""
        raise NotImplementedError

    def _settings(self) -> dict[str, Any]:
        return {
            "features": self._reader.features,
            "updater": self.updater,
            "gamma": self.gamma,
            "lam": self.lam,
            "trace": self.trace,
        }

    def _prediction_settings(self) -> dict[str, Any]:
        """Return the further arguments of `TD` and `Horde`."""
        initial = {"initial_value": self.initial_value} if np.any(self.initial_value) else {}
        average_reward = self._critic.options.average_reward
        return {"correction": self._correction, "average_reward": average_reward} | initial

    def _parts(self) -> dict[str, Any]:
        critic = self._critic
        second = {"second_weights": critic.second} if len(critic.second) else {}
        return super()._parts() | {"traces": critic.traces, "carried": critic.carried} | second


def _check_memory(size: int, updater: Updater, features: Any) -> None:
    each = _BYTES_A_WEIGHT + choose.adapts(updater) * _BYTES_FOR_AUTO
    _checks.fits_in_memory(size, each, "the table of weights", _checks.size_advice(features))


def _read_rows(critic: Critic, rows: SparseRows, n_features: int, values: np.ndarray) -> None:
    mode = flush_denormals()
    for t in range(rows.n_rows()):
        critic.read_all(rows.row(t), n_features, values[t])
    restore_denormals(mode)


def _read_state(
    learner: Parcel, reader: Parcel, state: np.ndarray, n_features: int, values: np.ndarray
) -> bool:
    critic, (encoder, here, _) = opened(learner).critic, opened(reader)
    mode = flush_denormals()
    finite = fill(encoder, state, here) and critic.read_all(here.held(), n_features, values)
    restore_denormals(mode)
    return finite
