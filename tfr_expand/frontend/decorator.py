"""The `@Composite` decorator."""

import functools
from collections.abc import Sequence
from typing import Any, TypeVar

from eager_hooks import api as hooks
from eager_hooks.base.atomic import once
from eager_hooks.base.tf_private import find_op_def
from eager_hooks.ir.schemas import Schema, schema
from tfr_expand.composites import gradients, registry, specs
from tfr_expand.composites.definitions import Definition, accepts, output_attrs
from tfr_expand.composites.registry import Body
from tfr_expand.frontend import called_functions, kept_nodes, overrides, registration, tfr_compat

F = TypeVar("F", bound=Body)
Specs = Sequence[str] | None


class Composite:
    """Defines the op `op_name` by the decorated function. The specs are those of `REGISTER_OP`.

    With the name alone, it gives an existing op a new decomposition.

    The function takes the op's inputs and then its non-derived attributes, by position, and stays
    callable as plain Python. An input annotated `np.ndarray` is a compile-time constant and
    arrives as one. The decomposition of an existing op may raise `NotImplementedError`, to leave
    that call to whatever would have run it otherwise.
    """

    def __init__(
        self,
        op_name: str,
        inputs: Specs = None,
        attrs: Specs = None,
        derived_attrs: Specs = None,
        outputs: Specs = None,
    ) -> None:
        if not isinstance(op_name, str):
            raise TypeError(f"Composite expected the name of an op, received {op_name!r}.")
        given = {
            "inputs": inputs,
            "attrs": attrs,
            "derived_attrs": derived_attrs,
            "outputs": outputs,
        }
        for role, value in given.items():
            if not isinstance(value, list | tuple | None) or not all(
                isinstance(spec, str) for spec in value or ()
            ):
                raise TypeError(f"{op_name}: {role} expected a list of specs, received {value!r}.")

        known, held = registry.definitions.get(op_name), find_op_def(op_name)
        self._overrides = known.overrides if known else held is not None
        if any(value is not None for value in given.values()):
            every_attr = [*(attrs or ()), *(derived_attrs or ())]
            op_def = specs.parse(op_name, inputs or (), every_attr, outputs or ())
            if held is not None and specs.signature(held) != specs.signature(op_def):
                raise ValueError(_conflict(held, op_def, overrides=self._overrides))
            self._schema = Schema(op_def)
            self._parameters = tuple(self._schema.kinds)[: len(attrs or ())]
        elif known and not known.overrides:
            self._schema, self._parameters = known.schema, known.parameters
        elif held is not None:
            self._schema = schema(op_name)
            self._parameters = tuple(self._schema.explicit)
        else:
            raise ValueError(
                f"TensorFlow has no op named {op_name!r}. To define a new one, give Composite "
                "its inputs, attrs, derived_attrs and outputs."
            )

    def __call__(self, body: F) -> F:
        if not callable(body):
            raise TypeError(f"{self._schema.name}: expected a function, received {body!r}.")
        definition = Definition(self._schema, body, self._parameters_of(body), self._overrides)
        if registry.is_standard(body):
            registry.decompositions[definition.name] = body
            return body
        _install()
        registry.definitions[definition.name] = definition
        if definition.overrides:
            hooks.overrides[definition.name] = functools.partial(overrides.run, definition.name)
        else:
            gradients.take_over(definition.name, kept_nodes.gradient)
        registry.changed()
        return body

    def _parameters_of(self, body: Body) -> tuple[str, ...]:
        """TFR counts an existing op's attribute as derived if it only describes an output."""
        count, described = len(self._schema.inputs), output_attrs(self._schema)
        fewer = tuple(name for name in self._parameters if name not in described)
        if self._overrides and not accepts(body, count + len(self._parameters)):
            return fewer if accepts(body, count + len(fewer)) else self._parameters
        return self._parameters


def _conflict(held: Any, op_def: Any, *, overrides: bool) -> str:
    advice = (
        "Give the name alone to decompose that op, or choose another name."
        if overrides
        else "A graph has held it as a node, so choose another name or start a new process."
    )
    return (
        f"{held.name} is in TensorFlow's registry, where a signature cannot change: expected "
        f"{specs.signature(held)}, received {specs.signature(op_def)}. {advice}"
    )


@once
def _install() -> None:
    """A program that defines no composite of its own gets none of these hooks."""
    for module in (called_functions, gradients, registration):
        module.install()
    tfr_compat.install(Composite)
