"""Sizes past which the product refuses. docs/reference/limits.md explains them."""

MAX_PREDICTORS = 500
MAX_LEVELS = 50_000
MAX_CLASSES = 200
MAX_GROUPS = 20_000
MAX_DEPTH = 100
MAX_FOLDS = 50
MAX_SURROGATES = 20
MAX_MODEL_BYTES = 1 << 30
