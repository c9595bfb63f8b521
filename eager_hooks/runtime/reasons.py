"""Why a region is cut, and why an op is a host op, in the words of the report."""

# A region ends of its own accord. `cut_policy` has the rules.
STEP = "step boundary"
LIMIT = "size limit"
DIVERGENCE = "change of path"
LOOP = "loop of changing length"

# A value is needed.
READ = "read"
AS_CONSTANT = "size, axis or bound"
IMMEDIATE_ERROR = "immediate error"
THREADS_TENSOR = "tensor used by another thread"
THREADS_VARIABLE = "variable used by another thread"
EXPORT = "memory shared with another library"
ESCAPE = "variable shared with TensorFlow"
LAYOUT = "variable laid out"

# All that is pending must run.
SYNC = "sync"
END_OF_BLOCK = "end of the block"
END_OF_THREAD = "end of the thread"
MODE = "change of TensorFlow's settings"
FORK = "fork"


def host_op(name: str) -> str:
    """The reason for the cut before a host op."""
    return f"host op {name}"


# Every op of some name is a host op.
SKIPPED = "skipped by a prefix"
FUNCTION = "a function call"
CONSTANT = "it builds a constant"
STATEFUL = "it has state or effects"
UNCOVERED = "it has no lowering"

# One call is a host op. These have advice of their own; `HostOpError` is raised with others too.
NOT_NUMERIC = "XLA has no such dtype"
SHARED_MEMORY = "its operand shares memory with another library"
OTHER_DEVICE = "tf.device has placed it, or its variable, away from the default device"
NEW_VARIABLE = "its variable is new"
SHARED_VARIABLE = "its variable has no fixed shape, or is shared with TensorFlow"

# A thread runs plain eager, though expansion is on.
BACKED_OFF = "catching them kept losing time"
CALLBACK = "an op callback, such as enable_check_numerics, is on"
FORWARD_MODE = "a ForwardAccumulator is open"
