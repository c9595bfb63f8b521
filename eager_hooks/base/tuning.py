"""Every constant that trades one kind of speed for another, with the benchmark that needs it.

Limits that the manual promises are here too. Sizes are in ops or bytes, and times in seconds unless
the name says otherwise. A benchmark is a workload, or one of `benchmarks/patterns.py`.
"""

# Where a region is cut (`runtime/cut_policy.py`)

#: The most ops and bytes of input in a region, and the same while a tape awaits its gradient.
MAX_OPS, MAX_BYTES = 4096, 1 << 29
MAX_OPS_UNDER_A_TAPE, MAX_BYTES_UNDER_A_TAPE = 20_000, 1 << 31
#: A loop that writes no variable is unrolled to so many ops or bytes (`long_loop`).
UNROLLED_OPS, UNROLLED_BYTES = 512, 1 << 26
#: A region that writes and has been cut so often is a step, and stands alone (`evaluation`).
ESTABLISHED_CUTS = 6
#: A node from which so many paths fork ends its region (`many_branches`).
MAX_FORKS = 8
#: A call starts a region of its own once so many paths have copied it, and those copies have so
#: many ops together (`no_size_rule`).
JOIN_COPIES, JOIN_OPS = 8, 64
#: A loop whose length has changed so often is cut between turns, wherever the region has so many
#: ops that it pays for the cut. Longer regions come in more kinds (`tree_rnn`).
LOOP_FORKS, LOOP_OPS = 3, 6
#: A tape's gradient is taken piece by piece once it has seen so many different sequences of pieces
#: (`episode_under_tape`, `tree_rnn`).
TAPE_SEQUENCES = 4
#: Its backward pass is then cut after so many ops from like pieces (`episode_under_tape`).
LIKE_PIECES_OPS = 64

# Running a region (`runtime/`)

#: An op runs at once until its signature has run so often: to learn its types, and to confirm them.
KERNEL_RUNS = 2
#: The cut at which a region becomes a graph, which costs about two runs on kernels (all workloads).
GRAPH_CUTS = 3
#: A graph runs on the calling thread if it has at most so many values, and bytes for each op. A
#: dynamic size counts as the third number (`episode_under_tape`, `kalman_filter`).
INLINE_VALUES, INLINE_BYTES, TYPICAL_SIZE = 2048, 1 << 14, 32
#: How many regions Python may be ahead of the device.
MAX_LAUNCHES = 3

# Backing off (`runtime/back_off.py`), for the `ops` benchmark. These times are in microseconds.

#: What is lost on an op whose real Python runs, on a host op, and on a cut.
NEW_OP_US, HOST_OP_US, CUT_US = 25, 10, 90
#: The same for a cut where sizes change, with the look-ups around it (`tests.planted`).
RESIZED_CUT_US = 300
#: What is saved on an op whose Python is skipped, and again on one that runs in a graph or on XLA.
SAVED_US = 15
#: What may be lost before the first pause, which is enough to build a large model, and in a probe.
FIRST_LOSS_US, PROBE_LOSS_US = 400_000, 30_000
#: A loss is borne while it is no more than this share of the time, as beside long kernels.
BEARABLE_SHARE = 0.05
#: The first pause, in ops, which doubles after each probe that fails, and the longest.
FIRST_PAUSE, LONGEST_PAUSE = 1 << 12, 1 << 17

# Checks (`core/checks.py`)

#: A dry run of so many ops, on so many bytes, costs about what a cut does (`kalman_filter`).
DRY_OPS, DRY_BYTES = 8, 1 << 18

# Remembered calls (`memo/`)

#: Snapshots kept of one object. A GAN freezes and thaws its discriminator at every step.
SNAPSHOTS_KEPT = 3
#: Calls for which an object that keeps changing goes without a snapshot, at most. A stock layer
#: with an activity regularizer is one.
MAX_SNAPSHOT_PAUSE = 256
#: Seeded draws whose streams are followed, in case their op seed comes again. Each takes about 200
#: bytes, where eager keeps a whole kernel. `vae_dataset` draws at every step.
MAX_RANDOM_STREAMS = 1 << 18
#: The most weights whose update is one call though a gradient is sparse (`tf_keras_embedding`).
WHOLE_SPARSE_WEIGHTS = 1 << 21
#: A call that has been recorded so often without giving a template is left alone.
MAX_RECORDINGS = 4
#: The largest array that is part of a key, and the largest constant that a template holds.
KEY_ARRAY_BYTES, TEMPLATE_CONSTANT_BYTES = 256, 1 << 16

# Dynamic sizes (`memo/dynamic/`, `runtime/dynamic_exits.py`), for the workloads whose sizes change

#: The templates of one call that differ in their conditions, and the traces of it that may fail.
MAX_VARIANTS, MAX_FAILED_TRACES = 8, 2
#: After so many new keys at one node of a known path, an index becomes dynamic (`moving_index`).
NEW_KEYS = 8
#: Sizes that come so often within so many runs of a region get a program of their own, which may
#: go to XLA. So many of those are kept for one region (the growing cache of `greedy_decode`).
OFTEN_RUNS, OFTEN_WINDOW, MAX_OFTEN = 12, 384, 32

# Memory

#: The nodes and edges of a trie, and the entries in each of its tables.
MAX_NODES, MAX_ENTRIES = 65_536, 16_384
#: The values of all the graphs that a process ever calls inline. Each keeps about 3 kB for good.
MAX_INLINED_VALUES = 1 << 15
#: Tapes look for values that no gradient can need once they have saved so many bytes at cuts.
SWEEP_BYTES = 1 << 23
#: The new objects for which the first full collection is put off: about what warming up makes
#: (the dips of `transformer_train` and `tf_keras_deep`).
WARM_UP_OBJECTS = 180_000
#: The share of Linux's memory mappings past which executables are unloaded, and how many one op is
#: expected to take (t5 in `make ecosystem`, with `compile="always"`).
MAPPINGS_SHARE, MAPPINGS_PER_OP = 0.8, 2
#: The lines in each of the report's tallies.
MAX_TALLIES = 4096

# The report's estimate of plain eager (`tfr_expand/reporting/`), for `python -m tests.planted`.
# Times in microseconds hold where the yardstick of `runtime/pace.py` takes this long.

YARDSTICK_US = 20.0
#: The yardstick is timed so often, which costs a thousandth of the run, and at least so many times.
PACE_INTERVAL_SECONDS, PACE_SAMPLES = 0.05, 8
#: In eager: a call of a Python function inside a library, and the dispatch of an op.
PYTHON_CALL_US, DISPATCH_US = 1.4, 5
#: What eager takes to write results to fresh memory, where a graph reuses it (`heat_stencil`).
FRESH_BYTE_US = 1e-4
#: Ours outside the lock: for each such call that is saved, for an op that is caught and runs alone
#: (`tree_rnn`), for one that is left to TensorFlow, and for a cut.
HOT_CALL_US, LONG_WAY_US, PLAIN_OP_US, AROUND_CUT_US = 0.08, 90, 6, 15
#: They come to at most this share of the time in Python.
MOST_OF_PYTHON = 0.8
#: A typical op in eager, one that is mostly arithmetic, a graph's call, and a batch that is ready.
TYPICAL_OP_US, LARGE_OP_US, GRAPH_CALL_US, NEXT_BATCH_US = 70, 200, 70, 300
#: Reads are worth joining where they leave fewer ops than this for each region.
FEW_OPS = 12
#: A graph is small if it takes less than so many such calls (`reads_in_an_inner_loop`).
SMALL_GRAPH_CALLS = 5
#: Fewer shapes than this are each learnt once, and then are hot (`greedy_decode`, `tree_rnn`).
MANY_SHAPES = 32
#: What a run loses before it has loaded an executable from the disk cache.
LOAD_US = 800_000
#: A finding has happened so often, and cost this share of the run, or the second share if the time
#: is the program's own.
OFTEN, LEAST_SHARE, OWN_SHARE = 10, 0.05, 0.3
#: A smaller speed-up than this calls for an explanation.
FAIR_GAIN = 1.25
#: Warming up is one if it has taken this share of the run, or more than the run has saved.
WARM_UP_SHARE = 0.25

# Rerolling loops (`tfr_expand/passes/loops/`), for `keras_rnn_layer` on longer series

#: A region is rerolled if its long loops have so many ops together. At half of that, as in
#: `lstm_cell`, a loop compiles little faster than its turns do, and runs up to a quarter slower.
REROLLED_OPS = 2000
#: A loop is long from so many turns, and a split, a join or a sum from so many parts.
LONG_TURNS = 12
#: The fewest turns of any other loop in it, and the most for which a value is carried. A backward
#: pass starts with a short loop, in which the gradients of all the turns' outputs run ahead.
LOOP_TURNS, LOOP_DELAY = 4, 3
#: The values that may go in and out singly, as a share of a loop's ops (`transformer_train`).
LOOSE_SHARE = 0.25
#: Short turns are compiled several at a time, up to so many ops, which XLA can fuse (the chains).
TURN_OPS = 16

# When a compile starts, and who wins the race (`tfr_expand/compiler/`)

#: What loading the lowering rules and starting XLA take from the program (short runs of `mlp_sgd`).
IMPORT_SECONDS = 0.3
#: What lowering and compiling take from it, for a region and for each op (`transformer_train`).
COMPILE_SECONDS, COMPILE_SECONDS_PER_OP = 0.2, 3e-3
#: What a run takes on XLA too, however small its tensors (`kalman_filter`, which gains nothing).
RUN_SECONDS, RUN_SECONDS_PER_OP = 200e-6, 2e-6
#: The share of the rest that XLA saves where all is bandwidth (`nbody`, `kmeans`).
FUSED_SHARE = 0.85
#: The same beside matrix products (`gnn`, `transformer_train`).
SHARE_BESIDE_PRODUCTS = 0.4
#: Operations a second at which a core multiplies matrices, compiled or not (`big_matmul`).
FLOPS_PER_CORE = 6e10
#: The operations in products from which a second set of XLA's options is tried, and the share of a
#: run that it may save (`big_matmul`).
HEAVY_FLOPS, RETRY_SHARE = 5e7, 0.1
#: The runs to come, as a multiple of the runs so far (`nbody`, `heat_stencil`).
HORIZON = 4.0
#: While a recompile group has fewer hot members than the first number, the next needs the second
#: number of runs, not counting its first sight. This is a limit of the manual's.
HOT_RUNS = ((3, 2), (32, 24), (float("inf"), 200))
#: Up to so many members, it is enough to run so often with no other in between (the same limits).
SETTLED_MEMBERS, SETTLED_RUNS = 10, 3
#: The timed runs of each executable before the best wins, and before it is given up (`pinn`).
RUNS_TO_WIN, RUNS_TO_LOSE = 3, 8
#: The runs of a graph that are waited for where kernels are asynchronous, to time their work. The
#: first prepares the function (`make test-accelerator`).
AWAITED_RUNS = 1 + RUNS_TO_WIN
#: The factor and the seconds by which the graph of a step must beat XLA, since Python can run ahead
#: of an executable (`unread_steps`).
RACE_MARGIN, RACE_MARGIN_SECONDS = 1.1, 150e-6
#: An executable that is so many times slower than its graph is searched for slow ops, with at most
#: so many compiles. An op is slow if it loses that share of the region's time (`families`).
SUSPICIOUS_SLOWDOWN, MAX_PROBES, GUILTY_SHARE = 1.3, 24, 0.25
#: An executable is given up once so many of its runs, and so large a share, were thrown away.
MAX_TRIPS, MAX_TRIPPED_SHARE = 4, 0.25
#: The sets of operand types for which one function is lowered on trial.
MAX_TRIALS = 256
#: The programs, with their graphs, that stay in memory besides those that a trie leads to, and the
#: recompile groups.
MAX_PROGRAMS, MAX_GROUPS = 512, 4096
