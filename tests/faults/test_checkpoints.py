"""Checkpoints across processes, through kills and full disks, and under a memory cap."""

import io
import json
import os
import signal
import struct
import sys
import zipfile

import numpy as np
import pytest

import egd

PLAY = """
    import pickle

    def play(agent, env, state, action, steps):
        for _ in range(steps):
            following, reward, terminated, _, _ = env.step(action)
            assert not terminated
            next_action = agent.act(following)
            agent.learn(state, action, reward, following, next_action)
            state, action = following, next_action
        return env, state, action

    def show(agent):
        print(agent.weights.positive.tobytes().hex(), agent.weights.negative.tobytes().hex())
"""


@pytest.mark.slow
def test_a_run_resumes_in_mid_episode_in_another_process(python):
    never_stopped = python.run(
        PLAY,
        """
        env = egd.envs.MountainCar()
        agent = egd.Sarsa(egd.TileCoder(env.low, env.high, offsets="random"), 3, epsilon=0.3)
        env.reset(seed=0)
        env._state[:] = -0.52, 0.0  # at rest in the valley, too far from the goal to finish
        place = play(agent, env, env._state.copy(), 0, 30)
        agent.save("agent")
        with open("place", "wb") as file:
            pickle.dump((agent, place), file)
        play(agent, *place, 30)
        show(agent)
        """,
    )
    resumed = python.run(
        PLAY,
        """
        for checkpoint in True, False:
            with open("place", "rb") as file:
                agent, place = pickle.load(file)
            agent = egd.load("agent") if checkpoint else agent
            play(agent, *place, 30)
            show(agent)
        """,
    )
    assert resumed.splitlines() == [never_stopped] * 2


@pytest.fixture
def previous(tmp_path):
    model = egd.LinearRegressor(3, egd.GD(0.1))
    model.weights.value = 7.0
    model.save(tmp_path / "model")
    return tmp_path / "model"


# The kernel stops a write at this limit: with a signal that kills, or else as a full disk does.
SAVE_TOO_MUCH = """
    import resource
    model = egd.LinearRegressor(100_000, egd.GD(0.1))
    model.weights.value = np.arange(100_001)  # untouched weights would take no room
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    resource.setrlimit(resource.RLIMIT_FSIZE, (400_000, 400_000))
"""


def test_a_kill_in_the_middle_of_save_leaves_the_previous_checkpoint(python, previous):
    child = python.start(
        SAVE_TOO_MUCH, "signal.signal(signal.SIGXFSZ, signal.SIG_DFL); model.save('model')"
    )
    assert child.wait() == -signal.SIGXFSZ
    assert [p.stat().st_size for p in previous.parent.glob(".model.*.tmp")] == [400_000]
    assert egd.load(previous).intercept == 7.0


def test_a_full_disk_leaves_the_previous_checkpoint_and_no_litter(python, previous):
    output = python.run(
        SAVE_TOO_MUCH,
        """
        try:
            model.save("model")
        except OSError:
            print("refused")
        """,
    )
    assert output == "refused"
    assert sorted(os.listdir(previous.parent)) == ["model", "script_0.py"]
    assert egd.load(previous).intercept == 7.0


def test_a_reader_never_sees_half_a_checkpoint(python, previous):
    child = python.start("""
        model = egd.LinearRegressor(100_000, egd.GD(0.1))
        for turn in range(10**9):
            model.weights.value = turn
            model.save("model")
            print(turn)
        """)
    for _ in range(20):
        assert child.stdout.readline()
        assert np.ptp(egd.load(previous).weights.value) == 0
    child.kill()
    child.wait()
    assert egd.load(previous).intercept >= 19


def with_member(source, target, name, data, compression=zipfile.ZIP_STORED):
    with zipfile.ZipFile(source) as old, zipfile.ZipFile(target, "w") as new:
        for entry in old.namelist():
            if entry != name:
                new.writestr(entry, old.read(entry))
        new.writestr(name, data, compression)


def with_settings(learner, target, change):
    learner.save(target)
    with np.load(target) as file:
        arrays = dict(file)
    header = json.loads(arrays["header"].item())
    change(header["settings"])
    np.savez(target, **arrays | {"header": json.dumps(header)})


def npy_header(length):
    stream = io.BytesIO()
    fields = {"descr": "<f8", "fortran_order": False, "shape": (length,)}
    np.lib.format.write_array_header_1_0(stream, fields)
    return stream.getvalue()


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux enforces RLIMIT_AS")
def test_absurd_sizes_are_refused_under_a_memory_cap(python, previous, tmp_path):
    big = 50_000_000  # enough to break the cap, and too few for a constructor to refuse
    hashed = egd.TD(egd.TileCoder(0, 1, size=8))
    edits = [
        (egd.LinearRegressor(2), lambda s: s.update(features=big)),
        (egd.LinearClassifier(10**4), lambda s: s.update(classes=list(range(5000)))),
        (egd.Network((2, 2, 1)), lambda s: s.update(layers=[7000, 7000, 1])),
        (egd.Sarsa(2, 2), lambda s: s.update(n_actions=big // 2)),
        (egd.LinearRegressor(2, outputs=2), lambda s: s.update(outputs=big // 50)),
        (egd.ActorCritic(2, 2), lambda s: s.update(actions=big // 2)),
        (egd.Bandit(2, 2), lambda s: s.update(actions=big)),
        (egd.Mixture(2), lambda s: s.update(experts=big // 50)),
        (egd.Mixture(2), lambda s: s.update(delay=big // 50)),
        (egd.TD(egd.OneHot(2)), lambda s: s["features"].update(n=big)),
        (egd.TD(egd.TileCoder(0, 1)), lambda s: s["features"].update(tiles=big // 8)),
        (hashed, lambda s: s["features"].update(size=big)),
        (hashed, lambda s: s["features"].update(tilings=big)),
    ]
    for number, (learner, change) in enumerate(edits):
        with_settings(learner, tmp_path / f"{number}.npz", change)
    cells = "model.rule.cells.npy"
    with_member(previous, tmp_path / "shape.npz", cells, npy_header(10**12) + bytes(32))
    zeros = npy_header(10**7) + bytes(8 * 10**7)
    with_member(previous, tmp_path / "packed.npz", cells, zeros, zipfile.ZIP_DEFLATED)
    raw = bytearray(previous.read_bytes())
    struct.pack_into("<II", raw, raw.rindex(b"PK\x01\x02") + 20, 2**31, 2**31)
    (tmp_path / "entry.npz").write_bytes(raw)

    output = python.run("""
        import glob, resource
        with open("/proc/self/statm") as file:
            cap = int(file.read().split()[0]) * resource.getpagesize() + 50 * 2**20
        resource.setrlimit(resource.RLIMIT_AS, (cap, cap))
        for name in glob.glob("*.npz"):
            try:
                egd.load(name)
            except ValueError as error:
                print(error)
        assert egd.load("model").intercept == 7.0
        """)
    assert len(output.splitlines()) == len(edits) + 3
    assert all("corrupt" in line and "declare" in line for line in output.splitlines()), output
