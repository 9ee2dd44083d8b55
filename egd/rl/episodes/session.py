"""A run in pieces, between which Ctrl-C is heard, callbacks have a turn and progress is shown."""

import contextlib
from collections.abc import Callable, Iterator

import numpy as np

from egd._pacing import portions, reporting
from egd._types import Record
from egd.features.names import warn
from egd.rl.episodes.loop import NO_LIMIT, Log, Plan
from egd.rl.history import History

# An episode seems endless after this many steps, and this many times the mean of those before it.
_ENDLESS_STEPS, _ENDLESS_RATIO = 100_000, 100


class Session:
    """Carries out a plan, and keeps its history. ``play`` is the loop, with its env and agent."""

    def __init__(self, plan: Plan, play: Callable[..., object], progress: Record) -> None:
        self.plan, self.play, self.progress = plan, play, progress
        self.log = Log(np.zeros(0, np.int64), np.zeros(0), np.zeros(0, np.int64), np.zeros(0))
        self.is_watching = plan.episode_steps == NO_LIMIT  # for an episode that never ends

    def finish(self, callback: Callable[[History], object] | None, shows: bool) -> History:
        budgets, budget = portions(), 0
        with reporting(completed=self._entries, history=self._history), self._bar(shows) as show:
            while not self._is_over():
                # A piece that an entry ends early says nothing of how long a whole one takes.
                budget, entries = budget or next(budgets), self._entries()
                budget -= self._advance(budget, one_entry=callback is not None)
                show()
                if callback is not None and self._entries() > entries:
                    reply = callback(self._history())
                    if not isinstance(reply, History) and reply:
                        break
        return self._history()

    def _is_over(self) -> bool:
        progress, plan = self.progress, self.plan
        return bool(progress.episodes == plan.episodes or progress.steps == plan.steps)

    def _entries(self) -> int:
        if not self.plan.window:
            return int(self.progress.episodes)
        whole, rest = divmod(int(self.progress.steps), self.plan.window)
        return whole + (rest > 0 and self._is_over())

    def _history(self) -> History:
        episodes, count = self.log[:2], self._entries()
        steps, returns = self.log[2:] if self.plan.window else episodes
        history = History(steps[:count], returns[:count], window=self.plan.window or None)
        ended = self.progress.episodes - self.progress.cut_off
        history._ended = History(*(column[:ended] for column in episodes))
        return history

    def _advance(self, budget: int, one_entry: bool) -> int:
        """Take at most ``budget`` steps, and return how many."""
        plan, progress, window = self.plan, self.progress, self.plan.window
        episodes, steps = int(progress.episodes), int(progress.steps)
        length = int(progress.episode_steps)
        if self.is_watching:
            patience = max(_ENDLESS_STEPS, _ENDLESS_RATIO * (steps - length) // max(episodes, 1))
            if length >= patience:
                self._meet_endless(episodes, length)
                return 0
            budget = min(budget, _ENDLESS_STEPS, patience - length)
        if one_entry and window:
            budget = min(budget, window - steps % window)
        more = 1 if one_entry and not window else min(budget, max(episodes, 256))
        last_episode = min(episodes + more, plan.episodes)
        last_step = min(steps + budget, plan.steps)
        self.log = self.log.with_room(last_episode, window and last_step // window + 1)
        self.play(plan, progress, self.log, last_episode, last_step)
        return int(progress.steps) - steps

    def _meet_endless(self, before: int, length: int) -> None:
        """Warn of an episode that goes on and on, and in `evaluate` have it cut off."""
        self.is_watching = False
        seen = f"episode {before + 1} has lasted {length:,} steps, and may never end"
        if not self.plan.learns:
            limit = max(length // _ENDLESS_RATIO, 10 * int(self.log.episode_steps.max()))
            self.plan = self.plan._replace(episode_steps=limit)
            warn(
                f"{seen}: the greedy policy is probably in a loop. From now on, episodes are cut "
                f"off after {limit:,} steps; give max_episode_steps= to choose the limit"
            )
        elif before or self.plan.episodes != NO_LIMIT:  # or else it is a task with no end
            warn(f"{seen}: give max_episode_steps=; or steps= alone, if the task has no end")

    @contextlib.contextmanager
    def _bar(self, shows: bool) -> Iterator[Callable[[], None]]:
        """Yield a function that brings a progress bar up to date, if one is wanted."""
        if not shows:
            yield lambda: None
            return
        from tqdm.auto import tqdm

        def show() -> None:
            if len(history := self._history()):
                label, last = "reward" if history.window else "return", history.returns[-1]
                bar.set_postfix({label: last / (history.steps[-1] if history.window else 1)}, False)
            bar.update(int(getattr(self.progress, unit)) - bar.n)

        unit = "episodes" if self.plan.steps == NO_LIMIT else "steps"
        with tqdm(total=getattr(self.plan, unit), unit=unit[:-1]) as bar:
            yield show
