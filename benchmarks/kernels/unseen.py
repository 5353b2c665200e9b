"""Kernels from other fields, written after the tuning of the optimiser was finished."""

import math
from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import lax

from kernels import Kernel, on_jax


def asian_calls(volatility: Any, shocks: Any, strikes: Any) -> Any:
    """Monte Carlo prices over a year, with a volatility for each step and a softened payoff."""
    dt = 1 / len(volatility)
    returns = (0.03 - 0.5 * volatility**2) * dt + volatility * np.sqrt(dt) * shocks
    average = np.exp(np.cumsum(returns, axis=1)).mean(axis=1)
    gain = average[:, None] - strikes
    return np.exp(-0.03) * np.mean(0.5 * (gain + np.sqrt(gain**2 + 1e-4)), axis=0)


def asian_calls_in_loops(volatility: Any, shocks: Any, strikes: Any) -> Any:
    paths, steps = shocks.shape
    drift, spread = (0.03 - 0.5 * volatility**2) / steps, volatility / math.sqrt(steps)
    prices = np.zeros(len(strikes))
    for p in range(paths):
        level = total = 0.0
        for t in range(steps):
            level += drift[t] + spread[t] * shocks[p, t]
            total += math.exp(level)
        for k in range(len(strikes)):
            gain = total / steps - strikes[k]
            prices[k] += 0.5 * (gain + math.sqrt(gain**2 + 1e-4))
    return prices * (math.exp(-0.03) / paths)


def market(rng: np.random.Generator, n: int) -> tuple[Any, ...]:
    return rng.uniform(0.15, 0.3, 52), rng.standard_normal((n, 52)), np.linspace(0.8, 1.2, 9)


def radial_velocity(planets: Any, times: Any) -> Any:
    """A star's wobble, with Kepler's equation solved by Newton's method."""
    period, e, amplitude, omega, phase = planets.T
    mean = 2 * np.pi * times[:, None] / period + phase
    anomaly = mean + e * np.sin(mean)
    for _ in range(3):
        anomaly = anomaly - (anomaly - e * np.sin(anomaly) - mean) / (1 - e * np.cos(anomaly))
    distance = 1 - e * np.cos(anomaly)
    cos_true = (np.cos(anomaly) - e) / distance
    sin_true = np.sqrt(1 - e**2) * np.sin(anomaly) / distance
    return np.sum(amplitude * ((cos_true + e) * np.cos(omega) - sin_true * np.sin(omega)), axis=1)


def radial_velocity_in_loops(planets: Any, times: Any) -> Any:
    velocity = np.zeros(len(times))
    for period, e, amplitude, omega, phase in planets:
        along, across = math.cos(omega), math.sin(omega) * math.sqrt(1 - e**2)
        for t in range(len(times)):
            mean = 2 * math.pi * times[t] / period + phase
            anomaly = mean + e * math.sin(mean)
            for _ in range(3):
                anomaly -= (anomaly - e * math.sin(anomaly) - mean) / (1 - e * math.cos(anomaly))
            c, s = math.cos(anomaly), math.sin(anomaly)
            velocity[t] += amplitude * (((c - e) * along - s * across) / (1 - e * c) + e * along)
    return velocity


def planetary_system(rng: np.random.Generator, n: int) -> tuple[Any, Any]:
    return rng.uniform([10, 0, 1, 0, 0], [300, 0.4, 9, 6, 6], (2, 5)), rng.uniform(0, 1000, n)


def mixture_step(means: Any, variances: Any, points: Any) -> Any:
    """The means of a diagonal Gaussian mixture after a step of expectation-maximisation."""
    squares = (points[:, None, :] - means) ** 2 / variances
    log_density = -0.5 * (squares.sum(axis=2) + np.log(variances).sum(axis=1))
    share = np.exp(log_density - log_density.max(axis=1, keepdims=True))
    share = share / share.sum(axis=1, keepdims=True)
    return share.T @ points / share.sum(axis=0)[:, None]


def mixture_step_in_loops(means: Any, variances: Any, points: Any) -> Any:
    count, width = means.shape
    offset, precision = np.log(variances).sum(axis=1), 1 / variances
    moments, mass, share = np.zeros((count, width)), np.zeros(count), np.empty(count)
    for i in range(len(points)):
        top, total = -np.inf, 0.0
        for k in range(count):
            square = offset[k]
            for d in range(width):
                square += (points[i, d] - means[k, d]) ** 2 * precision[k, d]
            share[k] = -0.5 * square
            top = max(top, share[k])
        for k in range(count):
            share[k] = math.exp(share[k] - top)
            total += share[k]
        for k in range(count):
            weight = share[k] / total
            mass[k] += weight
            for d in range(width):
                moments[k, d] += weight * points[i, d]
    return moments / mass.reshape(count, 1)


def clusters(rng: np.random.Generator, n: int) -> tuple[Any, ...]:
    return rng.normal(size=(6, 5)), rng.uniform(0.5, 2, (6, 5)), rng.normal(0, 1.5, (n, 5))


def wilson_action(links: Any) -> Any:
    """Of each time slice of a periodic U(1) gauge field in three dimensions."""
    action = np.zeros(links.shape[1])
    for mu in range(3):
        for nu in range(mu):
            forward = links[mu] + np.roll(links[nu], -1, axis=mu)
            back = links[nu] + np.roll(links[mu], -1, axis=nu)
            action = action + np.sum(1 - np.cos(forward - back), axis=(1, 2))
    return action


def wilson_action_in_loops(links: Any) -> Any:
    a, b, c = links[0], links[1], links[2]
    n = len(a)
    action = np.zeros(n)
    for t in range(n):
        for x in range(n):
            later, right, total = (t + 1) % n, (x + 1) % n, 0.0
            for y in range(n):
                up = y + 1 if y + 1 < n else 0
                total += 1 - math.cos(b[t, x, y] + a[t, right, y] - a[t, x, y] - b[later, x, y])
                total += 1 - math.cos(c[t, x, y] + a[t, x, up] - a[t, x, y] - c[later, x, y])
                total += 1 - math.cos(c[t, x, y] + b[t, x, up] - b[t, x, y] - c[t, right, y])
            action[t] += total
    return action


def gauge_field(rng: np.random.Generator, n: int) -> tuple[Any]:
    return (rng.uniform(-np.pi, np.pi, (3, n, n, n)),)


def surface_normals(vertices: Any) -> Any:
    """Normals of a structured mesh, each axis with a weight, since a unit length has no slope."""
    normal = np.cross(vertices[1:, 1:] - vertices[:-1, :-1], vertices[:-1, 1:] - vertices[1:, :-1])
    unit = normal / np.linalg.norm(normal, axis=-1, keepdims=True)
    return unit * np.array([1.0, 0.5, 0.25])


def surface_normals_in_loops(vertices: Any) -> Any:
    v = vertices
    unit = np.empty((v.shape[0] - 1, v.shape[1] - 1, 3))
    for i in range(unit.shape[0]):
        for j in range(unit.shape[1]):
            ax, bx = v[i + 1, j + 1, 0] - v[i, j, 0], v[i, j + 1, 0] - v[i + 1, j, 0]
            ay, by = v[i + 1, j + 1, 1] - v[i, j, 1], v[i, j + 1, 1] - v[i + 1, j, 1]
            az, bz = v[i + 1, j + 1, 2] - v[i, j, 2], v[i, j + 1, 2] - v[i + 1, j, 2]
            x, y, z = ay * bz - az * by, az * bx - ax * bz, ax * by - ay * bx
            scale = 1 / math.sqrt(x * x + y * y + z * z)
            unit[i, j, 0], unit[i, j, 1], unit[i, j, 2] = x * scale, y * scale / 2, z * scale / 4
    return unit


def terrain(rng: np.random.Generator, n: int) -> tuple[Any]:
    return (np.dstack([*np.indices((n, n)), np.zeros((n, n))]) + rng.normal(0, 0.1, (n, n, 3)),)


def garch(parameters: Any, returns: Any) -> Any:
    """The mean negative log-likelihood of a GARCH(1, 1) model."""
    mean, floor, alpha, beta = parameters[0], parameters[1], parameters[2], parameters[3]
    variance, total = floor / (1 - alpha - beta), 0.0
    for r in returns:
        square = (r - mean) ** 2
        total += math.log(2 * math.pi * variance) + square / variance
        variance = floor + alpha * square + beta * variance
    return 0.5 * total / len(returns)


def garch_in_jax(parameters: Any, returns: Any) -> Any:
    mean, floor, alpha, beta = parameters
    squares = (returns - mean) ** 2
    start = floor / (1 - alpha - beta)
    _, variances = lax.scan(lambda v, news: (news + beta * v, v), start, floor + alpha * squares)
    return 0.5 * jnp.mean(jnp.log(2 * jnp.pi * variances) + squares / variances)


def daily_returns(rng: np.random.Generator, n: int) -> tuple[Any, Any]:
    return np.array([0.05, 0.1, 0.08, 0.85]), rng.standard_t(6, n)


def reactors(states: Any, steps: int) -> Any:
    """Fuel and temperature of exothermic batch reactors, by the midpoint method."""
    final, dt = np.empty_like(states), 0.05
    for i in range(len(states)):
        fuel, heat = states[i, 0], states[i, 1]
        for _ in range(steps):
            rate = fuel * math.exp(4 - 5 / heat)
            half_fuel, half_heat = fuel - dt / 2 * rate, heat + dt / 2 * (0.6 * rate + 1 - heat)
            rate = half_fuel * math.exp(4 - 5 / half_heat)
            fuel -= dt * rate
            heat += dt * (0.6 * rate + 1 - half_heat)
        final[i, 0], final[i, 1] = fuel, heat
    return final


def react(fuel: Any, heat: Any, exp: Any) -> tuple[Any, Any]:
    dt, rate = 0.05, fuel * exp(4 - 5 / heat)
    half_fuel, half_heat = fuel - dt / 2 * rate, heat + dt / 2 * (0.6 * rate + 1 - heat)
    rate = half_fuel * exp(4 - 5 / half_heat)
    return fuel - dt * rate, heat + dt * (0.6 * rate + 1 - half_heat)


def reactors_on_arrays(states: Any, steps: int) -> Any:
    fuel, heat = states.T
    for _ in range(steps):
        fuel, heat = react(fuel, heat, np.exp)
    return np.stack([fuel, heat], axis=1)


def reactors_in_jax(states: Any, steps: int) -> Any:
    final = lax.fori_loop(0, steps, lambda _, state: react(*state, jnp.exp), tuple(states.T))
    return jnp.stack(final, axis=1)


def charges_of_fuel(rng: np.random.Generator, n: int) -> tuple[Any, int]:
    return rng.uniform([0.5, 0.9], [1.0, 1.2], (n, 2)), 10


def thermal_emission(temperature: Any, depth: Any, frequencies: Any) -> Any:
    """The spectrum that leaves a layered atmosphere, by Schwarzschild's equation."""
    spectrum = np.empty(len(frequencies))
    for f in range(len(frequencies)):
        radiance = 0.0
        for layer in range(len(temperature)):
            source = frequencies[f] ** 3 / (math.exp(frequencies[f] / temperature[layer]) - 1)
            passed = math.exp(-depth[f, layer])
            radiance = radiance * passed + source * (1 - passed)
        spectrum[f] = radiance
    return spectrum


def thermal_emission_on_arrays(temperature: Any, depth: Any, frequencies: Any) -> Any:
    source = frequencies[:, None] ** 3 / (np.exp(frequencies[:, None] / temperature) - 1)
    reaching = np.exp(-np.cumsum(depth[:, ::-1], axis=1))[:, ::-1]
    above = np.concatenate([reaching[:, 1:], np.ones((len(depth), 1))], axis=1)
    return np.sum(source * (above - reaching), axis=1)


def atmosphere(rng: np.random.Generator, n: int) -> tuple[Any, ...]:
    return np.linspace(1.0, 0.7, 40), rng.exponential(0.05, (n, 40)), np.linspace(0.5, 8, n)


def spline_curve(control: Any, places: Any) -> Any:
    """Points on a uniform cubic B-spline."""
    curve = np.zeros((len(places), control.shape[1]))
    for i in range(len(places)):
        k = int(places[i])
        t = places[i] - k
        first, second, last = (1 - t) ** 3 / 6, (3 * t**3 - 6 * t**2 + 4) / 6, t**3 / 6
        third = 1 - first - second - last
        for d in range(control.shape[1]):
            curve[i, d] = first * control[k, d] + second * control[k + 1, d]
            curve[i, d] += third * control[k + 2, d] + last * control[k + 3, d]
    return curve


def spline_curve_on_arrays(control: Any, places: Any) -> Any:
    k = places.astype(np.int64)
    t = (places - k)[:, None]
    first, second, last = (1 - t) ** 3 / 6, (3 * t**3 - 6 * t**2 + 4) / 6, t**3 / 6
    third = 1 - first - second - last
    near = first * control[k] + second * control[k + 1]
    return near + third * control[k + 2] + last * control[k + 3]


def polygon_and_places(rng: np.random.Generator, n: int) -> tuple[Any, Any]:
    return rng.standard_normal((n // 10 + 3, 3)), np.sort(rng.uniform(0, n // 10, n))


def cox_likelihood(effects: Any, covariates: Any, died: Any) -> Any:
    """The mean partial log-likelihood of proportional hazards, for subjects in order of exit."""
    at_risk = total = 0.0
    for i in range(len(covariates) - 1, -1, -1):
        score = 0.0
        for j in range(len(effects)):
            score += covariates[i, j] * effects[j]
        at_risk += math.exp(score)
        if died[i]:
            total += score - math.log(at_risk)
    return total / len(covariates)


def cox_likelihood_on_arrays(effects: Any, covariates: Any, died: Any) -> Any:
    scores = covariates @ effects
    at_risk = np.cumsum(np.exp(scores)[::-1])[::-1]
    return np.mean(np.where(died, scores - np.log(at_risk), 0.0))


def cohort(rng: np.random.Generator, n: int) -> tuple[Any, ...]:
    return rng.normal(0, 0.2, 12), rng.standard_normal((n, 12)), rng.random(n) < 0.6


def whole(function: Any, in_loops: Any, inputs: Any, sizes: tuple[int, int]) -> Kernel:
    return Kernel(function, function, in_loops, on_jax(function), inputs, sizes)


def looped(function: Any, on_arrays: Any, inputs: Any, sizes: tuple[int, int]) -> Kernel:
    return Kernel(function, on_arrays, function, on_jax(on_arrays), inputs, sizes)


KERNELS = [
    whole(asian_calls, asian_calls_in_loops, market, (500, 60_000)),
    whole(radial_velocity, radial_velocity_in_loops, planetary_system, (1000, 500_000)),
    whole(mixture_step, mixture_step_in_loops, clusters, (1500, 300_000)),
    whole(wilson_action, wilson_action_in_loops, gauge_field, (20, 96)),
    whole(surface_normals, surface_normals_in_loops, terrain, (90, 900)),
    Kernel(garch, None, garch, garch_in_jax, daily_returns, (10_000, 2_000_000)),
    Kernel(
        reactors, reactors_on_arrays, reactors, reactors_in_jax, charges_of_fuel, (800, 500_000)
    ),
    looped(thermal_emission, thermal_emission_on_arrays, atmosphere, (400, 60_000)),
    looped(spline_curve, spline_curve_on_arrays, polygon_and_places, (8000, 1_000_000)),
    looped(cox_likelihood, cox_likelihood_on_arrays, cohort, (4000, 400_000)),
]
