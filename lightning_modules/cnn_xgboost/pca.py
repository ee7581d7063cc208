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
        from sklearn.decomposition import PCA

        mean, deviation = x.mean(axis=0, dtype=float), x.std(axis=0, ddof=1, dtype=float)
        scale = (deviation > CONSTANT) / np.maximum(deviation, CONSTANT)
        with np.errstate(invalid="ignore"):  # Where every variable is constant.
            pca = PCA(svd_solver="covariance_eigh", copy=False).fit((x - mean) * scale)
        values = pca.explained_variance_
        kept = int(np.searchsorted(values.cumsum(), variance * values.sum() - 1e-9)) + 1
        return cls(mean, scale, values, pca.components_, kept)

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
