"""The suites, as the command must know them without importing TensorFlow."""

from dataclasses import dataclass, field


@dataclass(frozen=True)
class Suite:
    """A module in `suites/`. It has either programs, or a `run(runner)` that runs tests."""

    #: The packages that it imports. With `tf_keras`, it gets that as `tf.keras`.
    needs: tuple[str, ...] = ()
    #: The name of each function that builds a step, and the steps of its run.
    programs: dict[str, int] = field(default_factory=dict)
    #: For the programs' floats, as a share of an array's largest magnitude.
    tolerance: float = 2e-3


_SONNET = ("sonnet", "pytest", "tf_keras")
_TRANSFORMERS = ("transformers", "tf_keras")
_LOOPS = [name + how for name in ("fit", "evaluate", "predict") for how in ("", "_eagerly")]

SUITES = {
    "docstrings": Suite(),
    "einops": Suite(("einops", "pytest")),
    "sonnet": Suite(_SONNET),
    "sonnet_conformance": Suite(_SONNET),
    "probability": Suite(
        ("tensorflow_probability", "tf_keras"),
        dict.fromkeys(["hmc", "nuts", "lbfgs", "gaussian_process"], 16),
        tolerance=1e-3,
    ),
    "distilgpt2": Suite(_TRANSFORMERS, {"generation": 16, "fine_tuning": 30}),
    "t5": Suite(_TRANSFORMERS, {"generation": 12}),
    "minilm": Suite(_TRANSFORMERS, {"fine_tuning": 30}),
    "resnet": Suite(_TRANSFORMERS, {"classification": 32}, tolerance=1e-3),
    "keras": Suite(programs=dict.fromkeys([*_LOOPS, "saving"], 12)),
}
