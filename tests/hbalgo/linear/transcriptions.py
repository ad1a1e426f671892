"""The linear algorithms as their papers write them: from the whole history, sharing no code with hbalgo.

Each function takes the chosen vectors X (t, d) and their payoffs y (t,), and returns θ̂, V and β.
"""

from math import ceil, e, floor, log, sqrt
from statistics import mean, median

import numpy as np
from numpy.linalg import det, eigh, inv


def gram(X, ridge):
    return ridge * np.eye(X.shape[1]) + X.T @ X


def before_any_data(d, ridge, S):
    return np.zeros(d), ridge * np.eye(d), sqrt(ridge) * S


def oful(X, y, *, noise_scale, arm_bound, theta_bound, delta, ridge):
    t, d = X.shape
    if t == 0:
        return before_any_data(d, ridge, theta_bound)
    V = gram(X, ridge)
    beta = noise_scale * sqrt(d * log((1 + t * arm_bound**2 / ridge) / delta)) + sqrt(ridge) * theta_bound
    return inv(V) @ X.T @ y, V, beta


def tofu(X, y, *, moment_order, moment_bound, horizon, theta_bound, delta, ridge):
    (t, d), p, b = X.shape, moment_order, moment_bound
    if t == 0:
        return before_any_data(d, ridge, theta_bound)
    V = gram(X, ridge)
    values, vectors = eigh(V)
    root = vectors @ np.diag(values**-0.5) @ vectors.T
    Lambda = log(2 * d * horizon / delta)
    h = (b / Lambda) ** (1 / p) * t ** ((2 - p) / (2 * p))
    u = root @ X.T
    z = [np.sum(u[i] * y * (np.abs(u[i] * y) <= h)) for i in range(d)]
    beta = 4 * sqrt(d) * b ** (1 / p) * Lambda ** ((p - 1) / p) * t ** ((2 - p) / (2 * p))
    return root @ z, V, beta + sqrt(ridge) * theta_bound


def crt(X, y, *, moment_order, moment_bound, horizon, theta_bound, delta, ridge):
    (t, d), p, b = X.shape, moment_order, moment_bound
    if t == 0:
        return before_any_data(d, ridge, theta_bound)
    V = gram(X, ridge)
    kept = [0 if abs(payoff) > tau ** (1 / (2 * p)) else payoff for tau, payoff in enumerate(y, start=1)]
    beta = 2 * sqrt(2 * t ** (1 / p) * (log(sqrt(det(V) / ridge**d) / delta) + b**2 * log(horizon)))
    return inv(V) @ X.T @ kept, V, beta + sqrt(ridge) * theta_bound


def menu_epoch_length(horizon, delta, **_):
    return ceil(24 * log(e * horizon / delta))


def menu(X, y, *, moment_order, moment_bound, horizon, theta_bound, delta, ridge):
    d, p, c = X.shape[1], moment_order, moment_bound
    k = menu_epoch_length(horizon, delta)
    n = len(y) // k
    if n == 0:
        return before_any_data(d, ridge, theta_bound)
    X, Y = X[: n * k : k], y[: n * k].reshape(n, k)
    V = gram(X, ridge)
    thetas = np.array([inv(V) @ X.T @ Y[:, j] for j in range(k)])
    r = []
    for j in range(k):
        differences = np.delete(thetas, j, axis=0) - thetas[j]
        r.append(median(np.sqrt(np.sum(differences @ V * differences, axis=1))))
    first_least = next(j for j in range(k) if r[j] - min(r) <= 1e-11 * min(r))
    beta = 3 * ((9 * d * c) ** (1 / p) * n ** ((2 - p) / (2 * p)) + sqrt(ridge) * theta_bound)
    return thetas[first_least], V, beta


def mom_epoch_length(horizon, moment_order, **_):
    return ceil(horizon / horizon ** (2 * (moment_order - 1) / (3 * moment_order - 2)))


def mom(X, y, *, moment_order, moment_bound, horizon, theta_bound, delta, ridge):
    d, p, c = X.shape[1], moment_order, moment_bound
    m = horizon ** (2 * (p - 1) / (3 * p - 2))
    r, k = mom_epoch_length(horizon, p), floor(8 * log(2 / delta))
    n, size = len(y) // r, r // k
    if n == 0:
        return before_any_data(d, ridge, theta_bound)
    medians = [median(mean(y[i * r + j * size : i * r + (j + 1) * size]) for j in range(k)) for i in range(n)]
    X = X[: n * r : r]
    V = gram(X, ridge)
    beta = (12 * c) ** (1 / p) * (8 * log(2 * m / delta) / r) ** ((p - 1) / p)
    beta *= sqrt(2 * log(m * sqrt(det(V) / ridge**d) / delta)) + sqrt(n)
    return inv(V) @ X.T @ medians, V, beta + sqrt(ridge) * theta_bound


def best_arm(arms, theta, V, beta):
    return int(np.argmax([x @ theta + beta * sqrt(x @ inv(V) @ x) for x in arms]))
