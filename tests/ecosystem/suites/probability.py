"""TensorFlow Probability: two samplers, an optimizer and a Gaussian process."""

import itertools

import numpy as np
import tensorflow as tf
import tensorflow_probability as tfp

tfd = tfp.distributions


def _posterior(dtype):
    """The log density of a logistic regression's eight weights."""
    rng = np.random.default_rng(0)
    design = rng.normal(size=(200, 8))
    labels = tf.constant(rng.logistic(size=200) < design @ rng.normal(size=8), dtype)
    design, prior = tf.constant(design, dtype), tfd.Normal(tf.zeros([], dtype), 1)

    def log_prob(weights):
        likelihood = tfd.Bernoulli(logits=tf.matmul(weights, design, transpose_b=True))
        terms = prior.log_prob(weights), likelihood.log_prob(labels)
        return sum(tf.reduce_sum(term, axis=-1) for term in terms)

    return log_prob


def _sampler(kernel, draws):
    """Each step starts afresh, as a long chain would amplify rounding without bound."""
    seeds = itertools.count()
    return lambda: tuple(
        tfp.mcmc.sample_chain(
            draws,
            tf.zeros([4, 8]),
            kernel=kernel,
            trace_fn=lambda _, results: tf.nest.flatten(results)[0],
            seed=[0, next(seeds)],
        )
    )


def hmc():
    kernel = tfp.mcmc.HamiltonianMonteCarlo(_posterior(tf.float32), 0.05, num_leapfrog_steps=4)
    return _sampler(tfp.mcmc.SimpleStepSizeAdaptation(kernel, num_adaptation_steps=4), draws=6)


def nuts():
    return _sampler(tfp.mcmc.NoUTurnSampler(_posterior(tf.float32), 0.05, max_tree_depth=3), 2)


def lbfgs():
    log_prob, rng = _posterior(tf.float64), np.random.default_rng(0)

    def step():
        result = tfp.optimizer.lbfgs_minimize(
            lambda weights: tfp.math.value_and_gradient(lambda w: -log_prob(w), weights),
            tf.constant(rng.normal(size=(2, 8))),
            tolerance=1e-4,
        )
        return result.converged, result.position, result.objective_value

    return step


def gaussian_process():
    rng = np.random.default_rng(0)
    points = rng.uniform(-1, 1, (100, 1))
    observations = np.sin(6 * points[:, 0]) + 0.1 * rng.normal(size=100)
    amplitude, length, noise = parameters = [
        tfp.util.TransformedVariable(value, tfp.bijectors.Softplus(), dtype=tf.float64)
        for value in (1.0, 0.5, 0.1)
    ]
    kernel = tfp.math.psd_kernels.ExponentiatedQuadratic(amplitude, length)
    prior = tfd.GaussianProcess(kernel, points, observation_noise_variance=noise)
    variables = [parameter.pretransformed_input for parameter in parameters]
    optimizer = tf.keras.optimizers.legacy.Adam(0.05)

    def step():
        for _ in range(5):
            with tf.GradientTape() as tape:
                loss = -prior.log_prob(observations)
            optimizer.apply_gradients(zip(tape.gradient(loss, variables), variables, strict=True))
        posterior = prior.posterior_predictive(observations, np.linspace(-1, 1, 20)[:, None])
        return loss, posterior.mean(), posterior.stddev()

    return step
