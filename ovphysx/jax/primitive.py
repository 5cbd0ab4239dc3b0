"""The JAX primitive behind every call. Its ordered effect keeps XLA from dropping, repeating or reordering it."""

from collections.abc import Sequence
from typing import Any, NoReturn

import jax
import jax.numpy as jnp
import numpy as np
from jax.experimental import io_callback
from jax.extend.core import Primitive
from jax.interpreters import ad, batching, mlir, partial_eval
from numpy.typing import NDArray

from ovphysx.jax import handler
from ovphysx.tensors.errors import PhysXError, PhysXTypeError, PhysXValueError

Host = NDArray[Any]
# That of `io_callback`, so that a program's own ordered callbacks keep their place among the steps.
(_ORDERED,) = jax.make_jaxpr(lambda: io_callback(print, None, ordered=True))().effects
(_TOKEN,) = jax.make_jaxpr(jax.lax.create_token)().out_avals


class Operation:
    """What one call does when the program runs."""

    name: str
    results: Sequence[jax.ShapeDtypeStruct]

    def run(self, *inputs: Host) -> list[Host]:
        raise NotImplementedError

    def native(self) -> tuple[int, int] | None:
        """The addresses of a function and of its tape, if the FFI handler can serve it."""
        return None

    def __call__(self, *inputs: jax.Array) -> list[jax.Array]:
        return list(_call.bind(*inputs, operation=self))

    def __repr__(self) -> str:
        return self.name


def checked_array(values: Any, shape: tuple[int, ...], name: str, owner: str) -> jax.Array:
    try:
        array = jnp.asarray(values)
    except (TypeError, ValueError) as error:
        raise PhysXTypeError(f"{name} is not an array: {error}") from error
    if jnp.iscomplexobj(array):
        raise PhysXTypeError(f"{name} must hold real or integer numbers, not {array.dtype}")
    if array.shape != shape:
        raise PhysXValueError(f"{name} has shape {array.shape}, but {owner} has {shape}")
    return array


def wait_for_effects() -> None:
    """As `jax.effects_barrier`, which would raise the error of a failed program again in every later call."""
    try:
        jax.effects_barrier()
    except jax.errors.JaxRuntimeError as error:
        from jax._src.dispatch import runtime_tokens

        runtime_tokens.clear()
        raise PhysXError(f"a JAX program that was dispatched earlier has failed: {error}") from error


def _run_now(*inputs: jax.Array, operation: Operation) -> list[jax.Array]:
    wait_for_effects()
    return [jax.device_put(result) for result in operation.run(*map(np.asarray, inputs))]


def _shapes(*_: Any, operation: Operation) -> tuple[list[Any], set[Any]]:
    return [jax.core.ShapedArray(result.shape, result.dtype) for result in operation.results], {_ORDERED}


def _lower(ctx: Any, *inputs: Any, operation: Operation) -> Sequence[Any]:
    token, module = ctx.tokens_in.get(_ORDERED), ctx.module_context
    if tuple(module.platforms) == ("cpu",) and (addresses := operation.native()) and handler.is_registered():
        # It is never called that way. But the executable then keeps it alive, and is not saved with these addresses.
        module.add_host_callback(operation.run)
        with_tokens = ctx.replace(avals_in=[_TOKEN, *ctx.avals_in], avals_out=[_TOKEN, *ctx.avals_out])
        rule: Any = jax.ffi.ffi_lowering(handler.TARGET, has_side_effect=True)
        token, *results = rule(with_tokens, token, *inputs, serve=np.uint64(addresses[0]), tape=np.uint64(addresses[1]))
    else:
        results, token, _ = mlir.emit_python_callback(
            ctx, operation.run, token, list(inputs), ctx.avals_in, ctx.avals_out, has_side_effect=True
        )
    ctx.set_tokens_out(ctx.tokens_in.update_tokens(mlir.TokenSet({_ORDERED: token})))
    return list(results)


def _refuse_grad(*_: Any, operation: Operation) -> NoReturn:
    raise PhysXError(
        f"{operation} cannot be differentiated: pass its inputs through jax.lax.stop_gradient, or use physx.linearize"
    )


def _refuse_splitting(*_: Any, operation: Operation) -> NoReturn:
    """Partial evaluation ignores effects: it would hoist a call out of its loop, or drop one with unused results."""
    raise PhysXError(
        f"{operation} cannot be inside a loop that is differentiated: collect the rollout first, with all its inputs "
        "passed through jax.lax.stop_gradient, and differentiate what is computed from it"
    )


def _refuse_vmap(*_: Any, operation: Operation) -> NoReturn:
    raise PhysXError(f"{operation} cannot be mapped with vmap: it steps all worlds at once, so give it the whole batch")


_call = Primitive("ovphysx")
_call.multiple_results = True
_call.def_impl(_run_now)
_call.def_effectful_abstract_eval(_shapes)
mlir.register_lowering(_call, _lower, cacheable=False)
ad.primitive_jvps[_call] = _refuse_grad
partial_eval.custom_partial_eval_rules[_call] = _refuse_splitting
batching.primitive_batchers[_call] = _refuse_vmap
