"""CNN-XGBoost: PCA, a CNN that extracts features, and boosted trees on those."""
