"""Every private Keras name that the project needs. Imported only once Keras has been."""

from eager_hooks.base.tf_private import find

#: The module, since `clear_session` replaces its `GLOBAL_STATE_TRACKER`.
global_state = find("keras.src.backend.common.global_state")
find(global_state.__name__, "GLOBAL_STATE_TRACKER")
BaseOptimizer = find("keras.src.optimizers.base_optimizer", "BaseOptimizer")
BaseVariable = find("keras.src.backend.common.variables", "Variable")
Layer = find("keras.src.layers.layer", "Layer")
MultiHeadAttention = find("keras.src.layers", "MultiHeadAttention")
Variable = find("keras.src.backend", "Variable")
convert_to_tensor = find("keras.src.ops", "convert_to_tensor")
name_scope = find("keras.src.backend", "name_scope")
