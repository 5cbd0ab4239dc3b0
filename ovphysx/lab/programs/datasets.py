"""Datasets in the layout of LeRobot v3, with one file of each kind for each episode."""

import io
import json
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from ovphysx import files
from ovphysx.extras import require
from ovphysx.kernels.native import interrupts_deferred
from ovphysx.lab.programs.cell import Cell
from ovphysx.tensors.errors import PhysXValueError

_LIBRARIES = "pyarrow", "pyarrow.parquet", "av"
VERSION, CHUNK = "v3.0", 1000
_FILE = "chunk-{chunk_index:03d}/file-{file_index:03d}"
DATA, VIDEO, EPISODES = f"data/{_FILE}.parquet", f"videos/{{video_key}}/{_FILE}.mp4", f"meta/episodes/{_FILE}.parquet"
COUNTERS = "frame_index", "episode_index", "index", "task_index"
# Readers find a task by the index that pandas gives this table.
_TASK_INDEX = {
    "index_columns": ["task"],
    "column_indexes": [],
    "columns": [
        {"name": "task", "field_name": "task", "pandas_type": "unicode", "numpy_type": "object", "metadata": None}
    ],
}


def path_of(pattern: str, episode: int, key: str = "") -> str:
    return pattern.format(chunk_index=episode // CHUNK, file_index=episode % CHUNK, video_key=key)


class _Video:
    """It is encoded as it comes, so that no frame is kept."""

    def __init__(self, av: Any, fps: int, shape: tuple[int, ...]) -> None:
        self._av, self._bytes = av, io.BytesIO()
        self._file = self._av.open(self._bytes, "w", "mp4")
        options = {"crf": "20", "g": "10", "preset": "ultrafast", "tune": "zerolatency", "threads": "1"}
        self._stream = self._file.add_stream("libx264", fps, options)
        self._stream.height, self._stream.width, self._stream.pix_fmt = *shape[:2], "yuv420p"
        self.samples: list[Any] = []  # of its pixels, for statistics

    def add(self, image: Any) -> None:
        frame = self._av.VideoFrame.from_ndarray(image, "rgb24")
        frame.pts = len(self.samples)
        self._file.mux(self._stream.encode(frame))
        self.samples.append(image[:: len(image) // 8 + 1, :: image.shape[1] // 8 + 1].reshape(-1, 3).copy())

    def finished(self) -> bytes:
        self._file.mux(self._stream.encode())
        self._file.close()
        return self._bytes.getvalue()


class DatasetWriter:
    """Keeps the frames of the running episodes, and writes each that succeeds. info.json counts it once it is whole."""

    def __init__(self, folder: str | os.PathLike[str], cell: Cell, seed: int) -> None:
        self._arrow, self._parquet, self._av = (require(it, "datasets", "a dataset") for it in _LIBRARIES)
        self._folder, self._program, self._seed = files.absolute(files.name_of(folder)), cell.program, seed
        poses = [f"{name}/{it}" for name in cell.registry.objects for it in ("x", "y", "z", "qx", "qy", "qz", "qw")]
        names = {
            "action": cell.action_names,
            "observation.state": cell.action_names,
            "observation.environment_state": poses,
        }
        features: dict[str, Any] = {
            key: {"dtype": "float32", "shape": [len(each)], "names": each} for key, each in names.items() if each
        }
        self._numbers, self._cameras = list(features), [f"observation.images.{uid}" for uid in cell.cameras]
        for key, camera in zip(self._cameras, cell.cameras.values(), strict=True):
            features[key] = _video_feature(camera.cfg, cell.program.fps)
        features["timestamp"] = {"dtype": "float32", "shape": [1], "names": None}
        features |= {key: {"dtype": "int64", "shape": [1], "names": None} for key in COUNTERS}
        self._info: dict[str, Any] = {
            "codebase_version": VERSION,
            "robot_type": "+".join(Path(str(it.robot or "ovphysx_arm")).stem for it in cell.program.arms.values()),
            "total_episodes": 0,
            "total_frames": 0,
            "total_tasks": 1,
            "chunks_size": CHUNK,
            "data_files_size_in_mb": 100,
            "video_files_size_in_mb": 200,
            "fps": cell.program.fps,
            "splits": {"train": "0:0"},
            "data_path": DATA,
            "video_path": VIDEO if self._cameras else None,
            "features": features,
        }
        self._frames, self._videos, self._sums = dict[int, list[Any]](), dict[int, list[_Video]](), dict[str, Any]()
        with files.write_errors(folder):
            self._folder.mkdir(parents=True, exist_ok=True)
            if any(self._folder.iterdir()):
                raise PhysXValueError(f"{folder}: a dataset needs a new or empty folder")
        tasks = self._arrow.table(
            {"task_index": [0], "task": [cell.program.task]}, metadata={"pandas": json.dumps(_TASK_INDEX)}
        )
        self._first = {"meta/tasks.parquet": tasks}  # it waits, so that a run with no success leaves the folder empty

    def add(self, rows: list[int], frame: Mapping[str, Any]) -> None:
        """Takes the observations of these arenas, with the `action` that follows them."""
        numbers = np.hstack([frame[key] for key in self._numbers])
        for row in rows:
            if row not in self._frames:
                self._videos[row] = [_Video(self._av, self._program.fps, frame[key].shape[1:]) for key in self._cameras]
            self._frames.setdefault(row, []).append(numbers[row].tobytes())
            for key, video in zip(self._cameras, self._videos[row], strict=True):
                video.add(frame[key][row])

    def end(self, row: int, episode: int, is_kept: bool) -> None:
        frames, videos = self._frames.pop(row, []), dict(zip(self._cameras, self._videos.pop(row, []), strict=False))
        films = {key: video.finished() for key, video in videos.items()}
        if not is_kept:
            return
        info, arrow, count = self._info, self._arrow, len(frames)
        index, first, steps = info["total_episodes"], info["total_frames"], np.arange(count)
        ends = np.cumsum([info["features"][key]["shape"][0] for key in self._numbers])[:-1]
        parts = np.split(np.frombuffer(b"".join(frames), np.float32).reshape(count, -1), ends, axis=1)
        values = dict(zip(self._numbers, parts, strict=True)) | {"timestamp": (steps / info["fps"]).astype(np.float32)}
        values |= zip(COUNTERS, (steps, 0 * steps + index, first + steps, 0 * steps), strict=True)
        lists = arrow.FixedSizeListArray.from_arrays
        data = {key: it if it.ndim == 1 else lists(it.ravel(), it.shape[1]) for key, it in values.items()}
        record = {"episode_index": index, "tasks": [self._program.task], "length": count}
        record |= {"dataset_from_index": first, "dataset_to_index": first + count}
        record |= {"ovphysx_seed": self._seed, "ovphysx_episode": episode}
        for part in ("data", "meta/episodes", *(f"videos/{key}" for key in videos)):
            record |= {f"{part}/chunk_index": index // CHUNK, f"{part}/file_index": index % CHUNK}
        for key, video in videos.items():
            record |= {f"videos/{key}/from_timestamp": 0.0, f"videos/{key}/to_timestamp": count / info["fps"]}
            values[key] = np.concatenate(video.samples)[..., None, None] / 255
        info |= {"total_episodes": index + 1, "total_frames": first + count, "splits": {"train": f"0:{index + 1}"}}
        self._write(
            ({} if index else self._first)
            | {path_of(VIDEO, index, key): film for key, film in films.items()}
            | {path_of(DATA, index): arrow.table(data), path_of(EPISODES, index): arrow.Table.from_pylist([record])}
            | {
                "meta/stats.json": {key: self._statistics(key, it) for key, it in values.items()},
                "meta/info.json": info,
            }
        )

    def _statistics(self, key: str, values: Any) -> dict[str, Any]:
        """Of all episodes so far."""
        values = values.astype(float).reshape(len(values), -1, *values.shape[2:])
        low, high, count, total, squares = self._sums.get(key, (np.inf, -np.inf, 0, 0.0, 0.0))
        low, high, count = np.minimum(low, values.min(0)), np.maximum(high, values.max(0)), count + len(values)
        total, squares = total + values.sum(0), squares + (values**2).sum(0)
        self._sums[key] = low, high, count, total, squares
        found = {
            "min": low,
            "max": high,
            "mean": total / count,
            "std": np.sqrt(np.maximum(squares / count - (total / count) ** 2, 0)),
        }
        return {name: each.tolist() for name, each in found.items()} | {"count": [self._info["total_frames"]]}

    def _write(self, contents: Mapping[str, Any]) -> None:
        """Each file appears whole, in this order."""
        draft = self._folder / "draft.part"
        with interrupts_deferred(), files.write_errors(self._folder):
            for name, content in contents.items():
                if isinstance(content, dict | bytes):
                    draft.write_bytes(content if isinstance(content, bytes) else json.dumps(content).encode())
                else:
                    self._parquet.write_table(content, draft, use_dictionary=False, write_statistics=False)
                (path := self._folder / name).parent.mkdir(parents=True, exist_ok=True)
                draft.replace(path)


def _video_feature(cfg: Any, fps: int) -> dict[str, Any]:
    if cfg.width % 2 or cfg.height % 2:
        raise PhysXValueError(
            f"scene.{cfg.uid}: a video needs an even width and height, not {cfg.width} and {cfg.height}"
        )
    facts = {"height": cfg.height, "width": cfg.width, "codec": "h264", "pix_fmt": "yuv420p", "is_depth_map": False}
    info = {f"video.{name}": value for name, value in (facts | {"fps": fps, "channels": 3}).items()} | {
        "has_audio": False
    }
    return {
        "dtype": "video",
        "shape": [cfg.height, cfg.width, 3],
        "names": ["height", "width", "channels"],
        "info": info,
    }
