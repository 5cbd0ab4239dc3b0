"""`torch.compile` leaves the simulator's calls alone, so a compiled loop gives the bits of the eager one."""

import subprocess
import sys

import numpy as np
import pytest
import torch

from ovphysx.lab.envs.cartpole import Cartpole
from tests.scenes import DT, bind, jumble, state


class Wobbly(Cartpole):
    """Its own method has NumPy that PyTorch would round differently."""

    def observe(self):
        return np.tanh(np.sin(super().observe() * np.float32(37)))


def compiled(function, graphs):
    def backend(graph, _):
        graphs.append(graph)
        return graph.forward

    torch.compiler.reset()
    return torch.compile(function, backend=backend)


@pytest.mark.parametrize("task", [Cartpole, Wobbly])
def test_a_loop_over_a_task_compiles_the_policy_and_nothing_else(task):
    weights, graphs = torch.linspace(-1, 1, 4)[:, None], []

    def policy(observations):
        return (observations @ weights).clamp(-1, 1)

    def rollout(env):
        observations, total = env.reset(seed=0)[0], torch.zeros(8)
        for _ in range(12):
            observations, rewards, *_ = env.step(policy(torch.from_dlpack(observations)))
            total = total + torch.from_dlpack(rewards)
        return observations, total

    found, expected = (run(task(8, device="cpu", max_episode_steps=5)) for run in (compiled(rollout, graphs), rollout))
    np.testing.assert_array_equal(found[0], expected[0])
    assert torch.equal(found[1], expected[1])
    assert len(graphs) == 1


@pytest.mark.parametrize("backend", ["eager", "aot_eager"])
def test_steps_reads_writes_and_views_between_compiled_code(backend):
    def run(wrap):
        physx = jumble(2).simulate(2)
        pose, velocity, force = (bind(physx, name) for name in ("POSE", "VELOCITY", "FORCE"))
        poses, speeds = torch.empty(pose.shape), torch.from_dlpack(velocity)

        @wrap
        def control():
            pose.read(poses)
            force.write(-poses[:, :3] * 2, indices=torch.arange(pose.count - 1))
            speeds.mul_(0.5)
            physx.step(DT)
            return torch.from_dlpack(velocity.read()) + speeds * physx.step_count

        return [control().numpy() for _ in range(4)], state(physx)

    torch.compiler.reset()
    np.testing.assert_equal(run(torch.compile(backend=backend)), run(lambda function: function))


PROGRAM = """
import {}
from ovphysx.lab.envs.cartpole import Cartpole
env = Cartpole(2, device="cpu")
env.reset(seed=0)
print(torch.compile(lambda actions: env.step(actions * 2)[0], backend="eager")(torch.ones(2, 1)).shape)
"""


@pytest.mark.parametrize("imports", ["ovphysx.lab.envs.cartpole, torch", "torch._dynamo, ovphysx"])
def test_either_may_be_imported_first(imports):
    assert subprocess.check_output([sys.executable, "-c", PROGRAM.format(imports)], text=True) == "(2, 4)\n"
