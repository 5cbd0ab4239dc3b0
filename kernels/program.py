"""The words in which Python declares a program of stages. Each name is a function in the kernel sources."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Each:
    """Run `stage` on every item of the range `over`, in any order or all at once, then wait for them all."""

    over: str
    stage: str
    contended: bool = False  # mostly counting, which one CPU thread does faster than several that share the counters


class Repeat:
    """Run `body` for as long as the test `loop` holds. Stages read the round from the tile's member of that name."""

    def __init__(self, loop: str, *body: "Node") -> None:
        self.loop, self.body = loop, body


class When:
    """Run `body` if the tile passes `test`."""

    def __init__(self, test: str, *body: "Node") -> None:
        self.test, self.body = test, body


Node = Each | Repeat | When


class Kernel:
    """Stages that a GPU runs in one launch. They share one register budget, which is the reason to have several."""

    def __init__(self, name: str, *body: Node) -> None:
        self.name, self.body = name, body


Program = tuple[Kernel, ...]
