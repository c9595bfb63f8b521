"""Q-learning with a subclassed Keras model, which reads an action for each NumPy observation."""

import keras
import numpy as np
import tensorflow as tf

from benchmarks.workloads import Rewrite, Step, as_it_is

TRACEABLE = False

SENSES, ACTIONS, MOVES, BATCH = 6, 3, 8, 32


class Network(keras.Model):
    def __init__(self) -> None:
        super().__init__()
        self.hidden = [keras.layers.Dense(64, "relu") for _ in range(2)]
        self.value, self.advantage = keras.layers.Dense(1), keras.layers.Dense(ACTIONS)

    def call(self, x: tf.Tensor) -> tf.Tensor:
        for layer in self.hidden:
            x = layer(x)
        advantage = self.advantage(x)
        return self.value(x) + advantage - tf.reduce_mean(advantage, 1, keepdims=True)


def build(rewrite: Rewrite = as_it_is) -> Step:
    keras.utils.set_random_seed(0)
    rng = np.random.default_rng(0)
    online, target, optimizer = Network(), Network(), keras.optimizers.Adam(1e-4)
    for network in (online, target):
        network(np.zeros((1, SENSES), np.float32))
    weights = online.trainable_variables
    optimizer.build(weights)

    def learn(
        states: np.ndarray, actions: np.ndarray, rewards: np.ndarray, following: np.ndarray
    ) -> tf.Tensor:
        wanted = rewards + 0.9 * tf.reduce_max(target(following), 1)
        with tf.GradientTape() as tape:
            taken = tf.reduce_sum(online(states) * tf.one_hot(actions, ACTIONS), 1)
            loss = tf.reduce_mean(tf.square(wanted - taken))
        optimizer.apply(tape.gradient(loss, weights), weights)
        return loss

    values, learn = rewrite(lambda state: online(state)), rewrite(learn)
    state = rng.normal(size=SENSES).astype(np.float32)
    memory: list[tuple[np.ndarray, np.int32, np.float32, np.ndarray]] = []

    def step() -> tf.Tensor:
        nonlocal state
        for _ in range(MOVES):
            # The world does not depend on the choice, so that rounding cannot change its course.
            reward = np.float32(0.01 * values(state[None]).numpy().max() - state[0] ** 2)
            following = (0.9 * state + 0.3 * rng.normal(size=SENSES)).astype(np.float32)
            memory.append((state, np.int32(rng.integers(ACTIONS)), reward, following))
            state = following
        sample = [memory[n] for n in rng.integers(len(memory), size=BATCH)]
        return learn(*map(np.array, zip(*sample, strict=True)))

    return step
