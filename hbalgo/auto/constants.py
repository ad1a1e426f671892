"""The numbers that shape what `auto` learns and chooses. Changing one calls for a new `revision`."""

# Capacity, which docs/auto.md tabulates.
ID_COLUMNS = 128
FEATURE_COLUMNS = 128
MINOR_COLUMNS = 32
FIELD_COLUMNS = 20
LONGEST_DENSE_EMBEDDING = 64
CONTEXT_ARMS = 48
LANDMARKS = 128
KERNEL_COLUMNS = 64
NUMBERS = 8192
SPARSE_TERMS = 32_768
CROSSES = 4096
WINDOW = 1024
STRETCHES = 96

# Refits: the share of the remembered observations between two, and the most.
REFIT_SHARE = 1 / 10
REFIT_INTERVAL = 128

# The largest standard score of a number, and bins to a standard deviation.
REACH = 4.0
BINS = 1.5
# The kernel falls to 1/e at this share of the contexts' total variance.
KERNEL_WIDTH = 0.5
# The plays after which an arm with features gets a column, and a regression of its own on the context.
RECURRING = 16
# Among so few arms, each is tried as a bare id is, whatever its features say.
FEW_ARMS = 16

# Prior variances, as shares of the signal's: the variance of the payoffs, or on a logarithmic scale this.
LOG_SIGNAL = 0.25
BARE_SHARE = 1.0
DESCRIBED_SHARE = 0.02
FEATURE_SHARE = 0.5
SPARSE_SHARE = 0.04
# What an arm's own regression on the context may add to the log odds: their variance.
ODDS_BY_CONTEXT = 16.0
# How many effects' worth of belief stands behind a prior variance.
BELIEF = 1.0

# Huber's threshold, in standard deviations of the clipped residuals.
HUBER = 2.1
# How many observations of about the same time one is held against.
NEIGHBOURS = 11
# The squared standard errors by which an arm's tail must differ from the others'.
TAIL_TEST = 9.0

# The log likelihood ratio at which a CUSUM fires: for one arm, and for all gaps at once.
ARM_ALARM = 7.0
ALARM = 10.0
# The standard errors by which payoffs must fall with load, and the step by which shares then move.
CROWDED = 3.0
LOAD_STEP = 0.1

# The caller's scores count half after so many payoffs that are not 0.
SCORE_PAYOFFS = 60.0

# Exploration. The share of a gap's variance that counts even if playing the leader teaches as much.
LEAST_VARIANCE = 0.1
# The share that counts where something else explores too: features that arms share, or optimism.
SHARED_VARIANCE = 0.3
# κ: the standard deviations by which an arm's own regression of the chance is raised.
OPTIMISM = 0.25
# The most traffic that a pleasant surprise buys.
FOLLOW_UP = 0.1
# An arm that has never paid is followed up for this many plays, times the root of the others' payoffs.
PATIENCE = 3.0
# The share of traffic spread evenly: this over the root of the observations remembered, and the least.
EVEN_SHARE = 1.0
LEAST_EVEN_SHARE = 0.01
PROVING_SHARE = 0.05
