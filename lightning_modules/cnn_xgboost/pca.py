"""Eq. 2-5, and the two uses that the paper makes of them."""

from dataclasses import dataclass

import numpy as np

CONSTANT = 1e-6  # A standard deviation below this is rounding.


@dataclass
class Components:
    """Of the correlation matrix, since Table 3's eigenvalues add up to the number of variables."""

    mean: np.ndarray  # (V,)
    scale: np.ndarray  # (V,): one over the standard deviation, and 0 for a constant
    eigenvalues: np.ndarray  # (V,), falling
    vectors: np.ndarray  # (V, V), a row per component
    kept: int

    @classmethod
    def fit(cls, x: np.ndarray, variance: float) -> "Components":
        """Keep the fewest components that hold that share of the variance."""
        covariance = np.atleast_2d(np.cov(x, rowvar=False, dtype=float))
        deviation = np.sqrt(covariance.diagonal())
        scale = (deviation > CONSTANT) / np.maximum(deviation, CONSTANT)
        values, vectors = np.linalg.eigh(covariance * np.outer(scale, scale))
        values, vectors = values[::-1].clip(0), vectors.T[::-1]
        # A component's sign is arbitrary, so make its largest entry positive.
        vectors = vectors * np.sign(vectors[np.arange(len(values)), np.abs(vectors).argmax(axis=1)])[:, None]
        kept = int(np.searchsorted(values.cumsum(), variance * values.sum() - 1e-9)) + 1
        return cls(x.mean(axis=0, dtype=float), scale, values, vectors, kept)

    @property
    def shares(self) -> np.ndarray:
        """Eq. 5."""
        return self.eigenvalues / (self.eigenvalues.sum() or 1)

    @property
    def composite(self) -> np.ndarray:
        """Each variable's absolute weights in the kept components, averaged by the components' shares."""
        shares = self.shares[: self.kept]
        return shares @ np.abs(self.vectors[: self.kept]) / (shares.sum() or 1)

    @property
    def ranking(self) -> list[int]:
        return np.argsort(-self.composite.round(12), kind="stable").tolist()

    def projection(self, variables: list[int] | None) -> tuple[np.ndarray, np.ndarray]:
        """The weight and bias that give the kept components, or else those variables as they are."""
        if variables is not None:
            return np.eye(len(self.mean))[variables], np.zeros(len(variables))
        weight = self.vectors[: self.kept] * self.scale
        return weight, -weight @ self.mean
