"""The words of the findings: what has happened, and what to do about it."""

from eager_hooks.api import reasons

#: By the reason for a cut.
CUTS: dict[str, tuple[str, str | None]] = {
    reasons.READ: (
        "A tensor's value is read here (.numpy(), float(), if, print)",
        "If Python can wait for the values, read them after the inner loop. Branch with tf.where.",
    ),
    reasons.AS_CONSTANT: (
        "A computed tensor decides a size here (a shape, an axis, a slice's bound, a selection)",
        "Keep the size fixed: index with tf.gather, or mask with tf.where(c, x, y).",
    ),
    reasons.IMMEDIATE_ERROR: (
        "An op's check is waited for here",
        'Run the check less often, or set errors="deferred" if nothing catches its error.',
    ),
    reasons.THREADS_VARIABLE: (
        "Threads take turns at a variable here",
        "Give each thread its own variables, or exchange values less often.",
    ),
    reasons.LOOP: ("A loop or a recursion keeps changing its length here", None),
    reasons.DIVERGENCE: ("The program's path keeps forking here", None),
}

#: By the reason for a host op.
HOST_OPS = {
    reasons.CONSTANT: "Join tensors with tf.stack, and make constants before the loop.",
    reasons.NOT_NUMERIC: "Handle strings and datasets before or after the step's arithmetic.",
    reasons.SKIPPED: "Take its prefix out of the option skip, or TFR_EXPAND_SKIP.",
    reasons.STATEFUL: "Run it before or after the step's arithmetic, or less often.",
    reasons.FUNCTION: "Call its plain Python in place of the tf.function.",
    reasons.OTHER_DEVICE: "Take the tf.device scope away, and choose with the option device.",
    reasons.SHARED_MEMORY: "Copy the tensor once, with tf.constant(x.numpy()).",
    reasons.SHARED_VARIABLE: (
        "Give the variable a fixed shape, and pass a dataset its value, not the variable itself."
    ),
}
FIXED_SHAPES = (
    "Use ops of fixed shape that `tfr-expand ops` lists, such as a mask with tf.where(c, x, y) in "
    "place of a selection, or move it out of the loop."
)

#: By the reason for stepping aside.
ASIDE = {
    reasons.CALLBACK: "Turn it off once you have finished debugging.",
    reasons.FORWARD_MODE: "Keep only what needs forward mode inside it.",
}

PAD = "Pad the inputs to one shape, or to a few, and mask the padding."
# Not `prefetch`, which `tf.data` adds of its own accord.
PARALLEL_INPUT = "Give its map num_parallel_calls, or cache() what it computes."
PROFILE = "Profile it with cProfile. If it prepares the input, do that ahead, or in another thread."
REPRODUCE = "Set MLIR_CRASH_REPRODUCER_DIRECTORY, run again, and report the reproducer."
FINISH_COMPILES = (
    "Call tfr_expand.wait_for_compiles() once, at the end. Later runs load it from the disk cache."
)
RUN_AGAIN = "Run it again: the disk cache now has what was compiled."
DO_NOT_COMPILE = 'Set compile="never".'
RUN_LONGER = "Run more steps, or leave expansion off for a run this short."
