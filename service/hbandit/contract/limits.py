"""Stated limits. docs/api.md lists them."""

BODY_BYTES = 16 * 2**20
# In one arm, or in the rest of a body. More than the largest context and the most scores need together.
PART_VALUES = 400_000
ARMS = 20_000
NAMED_FEATURES = 256
ID_LENGTH = 256
TEXT_LENGTH = 1024
COUNT = 100
BATCH = 1000
FEEDBACK_PER_CHOICE = 1000
WINDOW_SECONDS = 90 * 86_400
REVISE_SECONDS = 400 * 86_400
CORRECTIONS = 10_000
METRICS = 16
METRICS_PER_CHOICE = 64
CATALOGUE = 1_000_000
CATALOGUE_CHANGES = 10_000
