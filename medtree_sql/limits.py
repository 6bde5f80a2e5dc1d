"""Sizes past which the product refuses. docs/reference/limits.md explains them."""

MAX_PREDICTORS = 500
MAX_LEVELS = 50_000
MAX_CLASSES = 200
MAX_GROUPS = 20_000
MAX_DEPTH = 100
MAX_FOLDS = 50
MAX_SURROGATES = 20
MAX_MODEL_BYTES = 1 << 30
MAX_RULE_LENGTH = 100_000
MAX_RULE_DEPTH = 40
MAX_FILE_COLUMNS = 5_000
MAX_LINE_BYTES = 2_000_000
# Workbooks, SPSS and ARFF files are held in memory whole; CSV and Parquet files are not.
MAX_IN_MEMORY_BYTES = 2 << 30
MAX_IN_MEMORY_CELLS = 100_000_000
MAX_JOB_BYTES = 1 << 20
MAX_RUNS = 1_000
MAX_SAMPLED_ROWS = 200_000_000
MAX_JOB_DOTS = 4_000
# From here on, a double cannot tell a whole number from its neighbours.
MAX_REAL_CODE = 2**53
