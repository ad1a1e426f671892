"""The finite-arm algorithms as their sources write them: slow, and sharing no code with hbalgo."""

from math import ceil, copysign, floor, fsum, inf, log, log2, sqrt
from statistics import median


def bisect(falling, low, high):
    for _ in range(64):
        middle = (low + high) / 2
        low, high = (middle, high) if falling(middle) > 0 else (low, middle)
    return low


def simplex_minimiser(L, eta, alpha):
    def x(z):
        return [(z + eta * (loss - min(L))) ** (-alpha / (alpha - 1)) for loss in L]

    return x(bisect(lambda z: sum(x(z)) - 1, 1, len(L) ** ((alpha - 1) / alpha)))


def Theta(alpha):
    return 1 - 2 ** (-(alpha - 1) / (2 * alpha - 1))


class Htinf:
    def __init__(self, K, alpha=2, sigma=1, skips=True):
        self.L, self.t, self.alpha, self.sigma, self.skips = [0.0] * K, 1, alpha, sigma, skips

    def eta(self):
        return 1 / (self.sigma * self.t ** (1 / self.alpha))

    def x(self):
        return simplex_minimiser(self.L, self.eta(), self.alpha)

    def observe(self, i, x_i, loss):
        r = Theta(self.alpha) * x_i ** (1 / self.alpha) / self.eta()
        if abs(loss) <= r or not self.skips:
            self.L[i] += loss / x_i
        self.t += 1


class Adatinf:
    def __init__(self, K, T):
        self.L, self.t, self.B, self.J, self.C = [0.0] * K, 1, sqrt(K * (T + 1)), 0, 0.0

    def eta(self):
        return 1 / (2**self.J * sqrt(self.t))

    def x(self):
        return simplex_minimiser(self.L, self.eta(), 2)

    def observe(self, i, x_i, loss):
        if abs(loss) > Theta(2) * 2**self.J * sqrt(self.t * x_i):
            cost = loss
        else:
            cost = 2 * self.eta() * loss**2 / sqrt(x_i)
            self.L[i] += loss / x_i
        self.C += cost
        if self.C > 2**self.J * self.B:
            self.J = max(self.J + 1, ceil(log2(cost / self.B)) + 1)
            self.C = cost
        self.t += 1


def truncated(y, t, p, b):
    n, Lambda = len(y), 2 * log(t)
    estimate = fsum(y_j for j, y_j in enumerate(y, start=1) if abs(y_j) <= (b * j / Lambda) ** (1 / p)) / n
    return estimate, 4 * b ** (1 / p) * (Lambda / n) ** ((p - 1) / p)


def median_of_means(y, t, p, c):
    n, Lambda = len(y), 2 * log(t)
    k = max(1, floor(min(1 + 8 * Lambda, n / 2)))
    size = n // k
    estimate = median(fsum(y[j * size : (j + 1) * size]) / size for j in range(k))
    return estimate, (12 * c) ** (1 / p) * ((2 + 16 * Lambda) / n) ** ((p - 1) / p)


def catoni(y, t, p, c):
    n, Lambda = len(y), 2 * log(t)
    if n < 4 * Lambda:
        return 0, inf
    a = sqrt(2 * Lambda / (n * (c + 2 * c * Lambda / (n - 2 * Lambda))))

    def psi(z):
        return copysign(log(1 + abs(z) + z * z / 2), z)

    return bisect(lambda m: sum(psi(a * (y_j - m)) for y_j in y), min(y), max(y)), 2 * sqrt(c * Lambda / n)


def ape_index(y, p, s, gumbel):
    n, g = len(y), (2 - p) / (p - 1)
    b_p = 0.5 if p == 2 else (2 * g ** (1 - 2 / p) + g ** (2 - 2 / p)) ** (-p / 2)

    def psi(z):
        return copysign(log(1 + abs(z) + b_p * abs(z) ** p), z)

    return s * n ** -(1 - 1 / p) * (fsum(psi(y_j / (s * n ** (1 / p))) for y_j in y) + gumbel)
