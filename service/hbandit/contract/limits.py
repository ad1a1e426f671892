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
# Of decisions that are made elsewhere: how old one may be on arrival, and how far its clock may be off.
LOCAL_AGE_SECONDS = 7 * 86_400
CLOCK_SECONDS = 1
LEAST_PROBABILITY = 1e-12
# Feedback that waits for such a decision, in one experiment.
PENDING = 100_000
RULES = 20
RULED_METRICS = 4
PER_UNIT = 1_000_000
