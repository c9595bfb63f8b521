"""`TFR_EXPAND=1`: calls `enable()` as soon as the program has imported TensorFlow.

Python imports this module at start, through a `.pth` file, only if that variable is set.
"""

import types

import wrapt


@wrapt.when_imported("tensorflow")
def _start(tensorflow: types.ModuleType) -> None:
    from absl import logging

    import tfr_expand
    from tfr_expand import options

    if options.switch_from_environment("TFR_EXPAND"):
        try:
            tfr_expand.enable()
        except ImportError as error:
            logging.warning("%s This program runs as plain eager TensorFlow.", error)
