"""Shared parameters beside independent fits, and posteriors beside BlackJAX's Hamiltonian Monte Carlo."""

import warnings

import numpy as np

import manyfit as mf

from .fits import decay
from .harness import Row, case, finished, in_turn, jax_on, optional, timed

_MOST_SHARED = 4  # times as long as independent fits
_LEAST_ON_A_GPU = 1e9  # effective samples a second
_TRUTH, _NOISE = np.array([60, 4, 40, 0.4], np.float32), 0.5
_TIMES = np.geomspace(0.02, 6, 16, dtype=np.float32)


@case("shared")
def shared(device):
    count, rng, t = 200_000, np.random.default_rng(0), np.linspace(0, 4, 40, dtype=np.float32)
    y = rng.normal(decay(t, rng.uniform(80, 120, (count, 1)), 1.2, rng.uniform(8, 12, (count, 1)))).astype(np.float32)
    if device != "cpu":
        t, y = mf.to_device(t, device), mf.to_device(y, device)

    def fit(**options):
        found = mf.curve_fit(decay, t, y, (100, 1.0, 10), device=device, **options)
        finished(found.params)
        return found

    name = fit().names[1]
    joint = fit(shared=name)
    rate, error = np.asarray(joint.params)[:, 1], np.asarray(joint.stderr)[0, 1]
    assert np.asarray(joint.success).all() and not np.ptp(rate) and abs(rate[0] - 1.2) < 4 * error < 1e-3  # noqa: PT018
    ours, alone = in_turn(lambda: fit(shared=name), fit, seconds=2)
    floor = f"{_MOST_SHARED}× their time", ours <= _MOST_SHARED * alone
    work = "200,000 decays of 40 points that share their rate"
    return Row("shared", work, ours, {"independent fits": alone}, count, "fits", None, *floor)


def two_decays(t, a, fast, b, slow, exp=np.exp):
    return a * exp(-fast * t) + b * exp(-slow * t)


def _blackjax(device, y, fit, steps):
    """Seconds for each effective sample, or None. It is given the fits, whose covariances are its metrics, for free."""
    (jax, place), blackjax = jax_on(device), optional("blackjax")
    if jax is None or blackjax is None:
        return None
    jnp = jax.numpy

    def chain(key, curve, start, factor):
        def log_density(z):
            return -0.5 * jnp.sum(((two_decays(_TIMES, *(start + factor @ z), jnp.exp) - curve) / _NOISE) ** 2)

        kernel = blackjax.hmc(log_density, 0.7, jnp.ones(4), 3)

        def step(state, key):
            state = kernel.step(key, state)[0]
            return state, state.position

        places = jax.lax.scan(step, kernel.init(jnp.zeros(4)), jax.random.split(key, steps + 20))[1]
        return start + places[20:] @ factor.T

    sample = jax.jit(jax.vmap(jax.vmap(chain, (0, None, None, None))))
    keys = jax.random.split(jax.random.key(0), (len(y), 4))
    arrays = jax.device_put((keys, y, np.asarray(fit.params), np.linalg.cholesky(np.asarray(fit.covariance))), place)
    draws = sample(*arrays)
    assert (abs(np.asarray(draws.mean(axis=(1, 2))) - np.asarray(fit.params)) < np.asarray(fit.stderr)).all()
    sizes = np.asarray(blackjax.diagnostics.effective_sample_size(draws[:500], 1, 2)).min(axis=1)
    return timed(lambda: sample(*arrays), jax.block_until_ready) / (float(sizes.mean()) * len(y))


@case("posterior")
def posterior(device):
    count, rng = 4000 if device == "cpu" else 250_000 if device.startswith("cuda") else 1000, np.random.default_rng(0)
    truth = _TRUTH * rng.uniform(0.8, 1.2, (count, 4))
    y = rng.normal(two_decays(_TIMES, *truth.T[..., None]), _NOISE).astype(np.float32)
    t, data = (each if device == "cpu" else mf.to_device(each, device) for each in (_TIMES, y))

    def sample():
        with warnings.catch_warnings(action="ignore", category=mf.FitWarning):
            return mf.posterior(two_decays, t, data, _TRUTH, sigma=_NOISE, device=device)

    post = sample()
    success, scores = np.asarray(post.success), (np.asarray(post.mean) - truth) / np.asarray(post.std)
    assert success.mean() > 0.999 and (abs(scores.std(axis=0) - 1) < 0.08).all()  # noqa: PT018
    effective = float(np.asarray(post.ess).min(axis=1)[success].sum())
    seconds, some = (
        timed(sample, lambda post: finished(post.mean)),
        slice(min(count, 1000 if device == "cpu" else 2**15)),
    )
    theirs = _blackjax(device, y[some], post.fit.at[some], 200)
    work = f"{count:,} biexponentials of 16 points, fit included"
    row = Row("posterior", work, seconds, {"BlackJAX": theirs * effective} if theirs else {}, effective, "samples")
    if device.startswith("cuda"):
        row.floor, row.met = "1,000M samples/s", effective / seconds >= _LEAST_ON_A_GPU
    return row.against("BlackJAX", 1.5) if device == "cpu" else row
