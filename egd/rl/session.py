"""A run in pieces, between which Ctrl-C is heard, callbacks have a turn and progress is shown."""

import contextlib
from collections.abc import Callable
from types import SimpleNamespace
from typing import TYPE_CHECKING

from egd._pacing import portions, reporting
from egd.features.names import warn
from egd.rl.compiled_run import CompiledRun
from egd.rl.episodes import NO_LIMIT, PROGRESS, Log, Plan, play
from egd.rl.history import History
from egd.rl.python_run import PythonAgent, PythonEnv

if TYPE_CHECKING:
    from tqdm import tqdm

# An episode seems endless after this many steps, and this many times the mean of those before it.
_ENDLESS_STEPS, _ENDLESS_RATIO = 100_000, 100


class PythonRun:
    def __init__(self, env: PythonEnv, agent: PythonAgent) -> None:
        self.env, self.agent = env, agent
        self.progress = SimpleNamespace(**dict.fromkeys(PROGRESS.names or (), 0))

    def advance(self, plan: Plan, log: Log, episodes: int, steps: int) -> None:
        play(self.env, self.agent, plan, self.progress, log, episodes, steps)


class Session:
    """Carries out a plan, and keeps its history."""

    def __init__(self, plan: Plan, run: CompiledRun | PythonRun) -> None:
        self.plan, self.run, self.progress, self.log = plan, run, run.progress, Log.empty()
        self.is_watching = plan.episode_steps == NO_LIMIT  # for an episode that never ends

    def is_over(self) -> bool:
        progress, plan = self.progress, self.plan
        return bool(progress.episodes == plan.episodes or progress.steps == plan.steps)

    def entries(self) -> int:
        if not self.plan.window:
            return int(self.progress.episodes)
        whole, rest = divmod(int(self.progress.steps), self.plan.window)
        return whole + (rest > 0 and self.is_over())

    def history(self) -> History:
        log, count = self.log, self.entries()
        if self.plan.window:
            entries = log.window_steps[:count], log.window_returns[:count]
        else:
            entries = log.episode_steps[:count], log.episode_returns[:count]
        history = History(*entries, window=self.plan.window or None)
        ended = self.progress.episodes - self.progress.cut_off
        history._ended = History(log.episode_steps[:ended], log.episode_returns[:ended])
        return history

    def reporting(self) -> contextlib.AbstractContextManager[None]:
        return reporting(completed=self.entries, history=self.history)

    def finish(self, callback: Callable[[History], object] | None, shows: bool) -> History:
        budgets, budget = portions(), 0
        with self._bar() if shows else contextlib.nullcontext() as bar:
            while not self.is_over():
                # A piece that an entry ends early says nothing of how long a whole one takes.
                budget, entries = budget or next(budgets), self.entries()
                budget -= self._advance(budget, one_entry=callback is not None)
                if bar is not None:
                    self._show(bar)
                if callback is not None and self.entries() > entries:
                    reply = callback(self.history())
                    if not isinstance(reply, History) and reply:
                        break
        return self.history()

    def _advance(self, budget: int, one_entry: bool) -> int:
        """Take at most ``budget`` steps, and return how many."""
        plan, window = self.plan, self.plan.window
        episodes, steps = int(self.progress.episodes), int(self.progress.steps)
        length = int(self.progress.episode_steps)
        patience = max(_ENDLESS_STEPS, _ENDLESS_RATIO * (steps - length) // max(episodes, 1))
        if self.is_watching:  # so that the piece ends just as an episode comes to seem endless
            budget = min(budget, _ENDLESS_STEPS, patience - length)
            plan = plan if plan.learns else plan._replace(episode_steps=patience)
        if one_entry and window:
            budget = min(budget, window - steps % window)
        more = 1 if one_entry and not window else min(budget, max(episodes, 256))
        last_episode = min(episodes + more, plan.episodes)
        last_step = min(steps + budget, plan.steps)
        self.log = self.log.with_room(last_episode, window and last_step // window + 1)
        self.run.advance(plan, self.log, last_episode, last_step)
        taken = int(self.progress.steps) - steps
        same = self.progress.episodes == episodes or self.log.episode_steps[episodes] == patience
        if self.is_watching and same and length + taken == patience:
            self._meet_endless(episodes, patience)
        return taken

    def _meet_endless(self, before: int, length: int) -> None:
        """Warn of an episode that goes on and on. `evaluate` has cut it off."""
        self.is_watching = False
        seen = f"episode {before + 1} has lasted {length:,} steps, and may never end"
        if not self.plan.learns:
            longest = int(self.log.episode_steps[:before].max(initial=0))
            limit = max(length // _ENDLESS_RATIO, 10 * longest)
            self.plan = self.plan._replace(episode_steps=min(limit, length))
            warn(
                f"{seen}: the greedy policy is probably in a loop. It was cut off, and later ones "
                f"will be after {self.plan.episode_steps:,} steps; give max_episode_steps= to "
                "choose the limit"
            )
        elif before or self.plan.episodes != NO_LIMIT:  # or else it is a task with no end
            stuck = "; or epsilon > 0, if a greedy agent is stuck" * self.plan.values_actions
            warn(f"{seen}: give max_episode_steps=; or steps= alone, if the task has no end{stuck}")

    def _bar(self) -> "tqdm":
        from tqdm.auto import tqdm

        if self.plan.steps == NO_LIMIT:
            return tqdm(total=self.plan.episodes, unit="episode")
        return tqdm(total=self.plan.steps, unit="step")

    def _show(self, bar: "tqdm") -> None:
        history, progress = self.history(), self.progress
        if len(ended := history._episodes()):
            bar.set_postfix({"return": ended.returns[-1]}, refresh=False)
        elif len(history):
            bar.set_postfix({"reward": history.returns[-1] / history.steps[-1]}, refresh=False)
        done = progress.episodes if self.plan.steps == NO_LIMIT else progress.steps
        bar.update(int(done) - bar.n)
