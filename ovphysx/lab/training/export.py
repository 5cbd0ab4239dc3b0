"""A policy as an ONNX model."""

import json
import math
import os
from typing import Any

import numpy as np

from ovphysx import PhysXError, arguments, files
from ovphysx.extras import require
from ovphysx.lab.training.policy import OBSERVATION_CLIP, Inputs, Policy

_OPSET, _IR_VERSION = 13, 7  # of 2020, which the runtimes on robots' computers have
_SAMPLES, _TOLERANCE = 256, 1e-4


def export_onnx(policy: Policy, path: str | os.PathLike[str]) -> float:
    """Write a model from raw observations to `actions`, with the normalisation and the clipping inside.

    Its inputs are the policy's, or one called `observations`, and its batch size is free. It is written only if
    onnxruntime gives the policy's own actions on random observations. Returns their greatest difference.
    """
    arguments.instance(policy, "policy", Policy, "a Policy")
    name = files.name_of(path)
    onnx, runtime = (require(module, "train", "exporting") for module in ("onnx", "onnxruntime"))
    inputs = policy.inputs or {"observations": ((policy.observation_size,), "float32")}
    model = _model(onnx, policy, inputs)
    onnx.checker.check_model(model, full_check=True)
    data, samples = model.SerializeToString(), _samples(policy, inputs)
    (found,) = runtime.InferenceSession(data, providers=["CPUExecutionProvider"]).run(None, samples)
    wanted = policy(samples if policy.inputs else samples["observations"])
    if not (error := float(abs(found - wanted).max())) <= _TOLERANCE * max(1.0, abs(wanted).max()):
        raise PhysXError(f"{name} was not written: onnxruntime's actions differ from the policy's by {error:.2g}")
    target = files.destination(name)
    with files.write_errors(name), files.draft_of(target) as draft:
        draft.write_bytes(data)
    return error


def _model(onnx: Any, policy: Policy, inputs: Inputs) -> Any:
    helper, nodes = onnx.helper, list[Any]()
    constants = policy._arrays | {"least": np.float32(-OBSERVATION_CLIP), "most": np.float32(OBSERVATION_CLIP)}
    constants = {f"/{key}": np.asarray(values) for key, values in constants.items()}  # apart from the inputs' names

    def node(kind: str, *operands: str, output: str = "", **attributes: Any) -> str:
        nodes.append(helper.make_node(kind, operands, [output := output or f"/{kind}_{len(nodes)}"], **attributes))
        return output

    def tensor(name: str, shape: tuple[int, ...], dtype: str) -> Any:
        return helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(np.dtype(dtype)), ["batch", *shape])

    if "actions" in inputs:
        raise PhysXError("a policy with an observation called 'actions' cannot be exported: that is the output's name")
    values = node("Concat", *(node("Flatten", node("Cast", key, to=onnx.TensorProto.FLOAT)) for key in inputs), axis=1)
    values = node("Div", node("Sub", values, "/observation_mean"), "/observation_deviation")
    values = node("Clip", values, "/least", "/most")
    for index in range(policy._depth):
        values = node(policy._activation.title(), values) if index else values
        values = node("Gemm", values, f"/weight.{index}", f"/bias.{index}")
    node("Min", node("Max", values, "/action_low"), "/action_high", output="actions")
    graph = helper.make_graph(
        nodes,
        "policy",
        [tensor(key, *spec) for key, spec in inputs.items()],
        [tensor("actions", (policy.action_size,), "float32")],
        [onnx.numpy_helper.from_array(array, key) for key, array in constants.items()],
    )
    versions = {"opset_imports": [helper.make_opsetid("", _OPSET)], "ir_version": _IR_VERSION}
    model = helper.make_model(graph, producer_name="ovphysx", **versions)
    # Not the task's arguments, which hold paths of the computer that it was trained on.
    facts = {"task": policy.task, "description": json.dumps(policy.metadata.get("description", {}))}
    helper.set_model_props(model, facts)
    return model


def _samples(policy: Policy, inputs: Inputs) -> dict[str, Any]:
    """About what it saw in training, and wide enough that some are clipped."""
    spread = 2 * np.random.default_rng(0).standard_normal((_SAMPLES, policy.observation_size))
    values = policy._arrays["observation_mean"] + policy._arrays["observation_deviation"] * spread
    parts = np.split(values, np.cumsum([math.prod(shape) for shape, _ in inputs.values()])[:-1], axis=1)
    return {
        key: (part.clip(0, 255) if dtype == "uint8" else part).astype(dtype).reshape(-1, *shape)
        for part, (key, (shape, dtype)) in zip(parts, inputs.items(), strict=True)
    }
