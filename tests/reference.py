"""Eq. 9-14 and our additions, written plainly and slowly: the oracle for the compiled code."""

from itertools import combinations, pairwise

import numpy as np

RADIUS_FLOOR = 1e-6


def clusters(points, y, counts, prior=0.0):
    """(N, centre, radius) of each class. A row that the bootstrap drew twice is there twice."""
    points, y = np.repeat(points, counts, axis=0), np.repeat(y, counts)
    spread = np.sqrt((points - points[0]).var(axis=0).sum())
    out = []
    for label in np.unique(y):
        own = points[y == label]
        centre = own.mean(axis=0)
        distances = np.linalg.norm(own - centre, axis=1)
        radius = (distances.sum() + prior * spread) / (len(own) + prior)
        out.append((len(own), centre, max(radius, RADIUS_FLOOR * spread)))
    return out


def separability(shapes):
    """Eq. 9 and 10. A constant pair has no radius at all, and scores 0."""
    return sum(
        np.linalg.norm(centre - other) / (radius + other_radius) if radius else 0.0
        for (_, centre, radius), (_, other, other_radius) in combinations(shapes, 2)
    )


def split_point(shapes):
    """Eq. 11."""
    masses = [size / radius for size, _, radius in shapes]
    return np.average([centre for _, centre, _ in shapes], axis=0, weights=masses)


def local_importances(nodes, pairs):
    """Eq. 12, from a dict of candidate to separability for each split node."""
    ratios = {pair: [] for pair in pairs}
    for scores in nodes:
        best = max(scores.values())
        for pair, score in scores.items():
            ratios[pair].append(score / best if best else 0.0)
    return np.array([np.mean(ratios[pair]) if ratios[pair] else 1.0 for pair in pairs])


def tree_weights(n_wrong, n_out_of_bag):
    inverse = [
        n / max(wrong, 0.5) if n else 1.0 for wrong, n in zip(n_wrong, n_out_of_bag, strict=True)
    ]
    return np.array(inverse) / max(inverse)


def global_importances(local, weights):
    """Eq. 13."""
    return sum(gamma * beta for gamma, beta in zip(local, weights, strict=True))


def mask(importances, kappa):
    """Eq. 14."""
    mean = importances.sum() / importances.size
    deviation = np.sqrt(((importances - mean) ** 2).sum() / importances.size)
    return ~(importances < mean - kappa * deviation)


def sides_of_the_mean(y, counts):
    """The regressor's two classes in a node."""
    return y > np.average(y, weights=counts)


def shrunk_mean(path, amount):
    """Hierarchical shrinkage, from the targets in each node on the way from the root to a leaf."""
    steps = [
        (child.mean(axis=0) - parent.mean(axis=0)) / (1 + amount / len(parent))
        for parent, child in pairwise(path)
    ]
    return path[0].mean(axis=0) + sum(steps)


def evidence(points, y):
    """Pillai's trace of a pair, adjusted for chance as R squared is."""
    centres = np.array([points[y == label].mean(axis=0) for label in y])
    trace = np.trace(np.linalg.solve(np.cov(points.T), np.cov(centres.T)))
    chance = (len(set(y)) - 1) / len(y)
    return (trace - 2 * chance) / (1 - chance)


def pooled_means(draws, n_columns, prior):
    """Each pair's estimate, from each draw's (pair, weight, value)."""
    pairs, shares, values = map(np.array, zip(*draws, strict=True))
    mean = np.average(values, weights=shares)
    has = [(pairs == column).any(axis=1) for column in range(n_columns)]
    sizes = np.array([shares[own].sum() for own in has])
    raw = np.array([shares[own] @ (values[own] - mean) for own in has]) / (sizes + 1)
    variance = np.average((values - mean) ** 2, weights=shares) - sizes @ raw**2 / shares.sum()
    partners = [shares[own] @ (raw[pairs[own]].sum(axis=1) - raw[c]) for c, own in enumerate(has)]
    effects = raw - partners / (sizes + 1)
    out = {}
    for pair in combinations(range(n_columns), 2):
        own, theta = (pairs == pair).all(axis=1), mean + effects[list(pair)].sum()
        size, excess = shares[own].sum(), shares[own] @ (values[own] - theta)
        surprise = min(excess**2 / (16 * size * variance), max(4 * size, 1)) if size else 0
        out[pair] = theta + excess / (size + prior / (1 + surprise**2))
    return out
