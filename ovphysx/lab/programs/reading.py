"""Reads our datasets: checks their layout, and replays them."""

import json
import os
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import islice
from typing import Any

import numpy as np

from ovphysx import files
from ovphysx.extras import require
from ovphysx.lab.programs.cell import Cell
from ovphysx.lab.programs.datasets import EPISODES, VERSION, path_of
from ovphysx.tensors.errors import PhysXError, PhysXValueError


def check_dataset(folder: str | os.PathLike[str]) -> int:
    """Return the number of episodes, after checking each file and frame against the layout of LeRobot v3."""
    parquet, av = (require(it, "datasets", "a dataset") for it in ("pyarrow.parquet", "av"))
    with _reading(folder) as (root, info):
        first, tasks = 0, parquet.read_table(root / "meta/tasks.parquet").to_pydict()
        features, stats = info["features"], json.loads((root / "meta/stats.json").read_bytes())
        for index, (record, data) in enumerate(_episodes(root, info)):
            steps = np.arange(count := record["length"])
            wanted = {"frame_index": steps, "index": first + steps, "episode_index": 0 * steps + index}
            wanted |= {"timestamp": (steps / info["fps"]).astype(np.float32)}
            wanted |= {"task_index": 0 * steps + tasks["task_index"][tasks["task"].index(record["tasks"][0])]}
            for key, feature in features.items():
                if feature["dtype"] == "video":
                    place = {name: record[f"videos/{key}/{name}"] for name in ("chunk_index", "file_index")}
                    with av.open(str(root / info["video_path"].format(video_key=key, **place))) as film:
                        found = [(it.height, it.width, 3, round(it.time * info["fps"])) for it in film.decode(video=0)]
                    fits = found == [(*feature["shape"], step) for step in steps]
                else:
                    fits = data[key].dtype == feature["dtype"] and data[key].size == count * feature["shape"][0]
                    fits = fits and np.array_equal(data[key], wanted.get(key, data[key]))
                if not (fits and {"min", "max", "mean", "std", "count"} <= stats[key].keys()):
                    raise PhysXValueError(f"{folder}: the {key} of episode {index} is not as meta/ describes it")
            if (record["dataset_from_index"], record["dataset_to_index"]) != (first, first := first + count):
                raise PhysXValueError(f"{folder}: episode {index} does not follow the one before")
        if first != info["total_frames"]:
            raise PhysXValueError(f"{folder}: it has {first} frames, not {info['total_frames']}")
        return int(info["total_episodes"])


def replay_dataset(cell: Cell, folder: str | os.PathLike[str]) -> list[bool]:
    """Play each episode's actions in the cell of its program. Say for each whether every state had the stored bits."""
    same = list[bool]()
    with _reading(folder) as (root, info):
        if (names := info["features"]["action"]["names"]) != cell.action_names:
            raise PhysXValueError(f"{folder}: it moves {', '.join(names)}, which are not this program's joints")
        episodes = _episodes(root, info)
        while some := list(islice(episodes, cell.sim.num_envs)):
            for row, (record, _) in enumerate(some):
                cell.reset([row], [record["ovphysx_episode"]], record["ovphysx_seed"])
            found = len(some) * [True]
            for step in range(max(record["length"] for record, _ in some)):
                seen, action = cell.observe(images=False), cell.targets.copy()
                for row, (record, data) in enumerate(some):
                    if step < record["length"]:
                        found[row] &= all(it[row].tobytes() == data[key][step].tobytes() for key, it in seen.items())
                        action[row] = data["action"][step]
                cell.step(action)
            same += found
    return same


@contextmanager
def _reading(folder: str | os.PathLike[str]) -> Iterator[tuple[Any, dict[str, Any]]]:
    root = files.absolute(files.name_of(folder))
    try:
        if (info := json.loads((root / "meta/info.json").read_bytes()))["codebase_version"] != VERSION:
            raise PhysXValueError(f"{folder}: its version is {info['codebase_version']}, not {VERSION}")
        yield root, info
    except PhysXError:
        raise
    except (OSError, ValueError, LookupError, TypeError) as error:
        cause = f"it lacks {error}" if isinstance(error, KeyError) else files.one_line(str(error))
        raise PhysXValueError(f"{folder}: is no whole dataset of a program: {cause}") from None


def _episodes(root: Any, info: dict[str, Any]) -> Iterator[tuple[dict[str, Any], dict[str, Any]]]:
    parquet = require("pyarrow.parquet", "datasets", "a dataset")
    for index in range(info["total_episodes"]):
        [record] = parquet.ParquetFile(root / path_of(EPISODES, index)).read().to_pylist()
        place = {name: record[f"data/{name}"] for name in ("chunk_index", "file_index")}
        table = parquet.ParquetFile(root / info["data_path"].format(**place)).read()
        columns = {key: table[key].to_numpy() for key in table.column_names}
        yield record, {key: np.stack(it) if it.dtype == object else it for key, it in columns.items()}
