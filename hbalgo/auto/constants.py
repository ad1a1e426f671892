"""The numbers that shape what `auto` learns and chooses. Changing one calls for a new `revision`."""

# Capacity, which docs/auto.md tabulates.
ID_COLUMNS = 128
ARM_COLUMNS = 96
MATCH_COLUMNS = 16
SLOT_COLUMNS = 32
CONTEXT_ARMS = 32
CONTEXT_COLUMNS = 128
KERNEL_COLUMNS = 64
LANDMARKS = 128
FIELD_COLUMNS = 16
LONGEST_DENSE_EMBEDDING = 64
MATCHED_LISTS = 8
NUMBERS = 8192
LIGHT_TERMS = 32_768
LIGHT_FIELDS = 4096
CROSSES = 4096
LATEST = 96
EXTREMES = 48
SAMPLED_CONTEXTS = 256
STRETCHES = 96

# Refits: the share of the remembered observations between two, and the most.
REFIT_SHARE = 1 / 16
REFIT_INTERVAL = 128
# A model may wait up to twice as long: one observation for so many numbers that a refit works through.
COST_PER_OBSERVATION = 400
# So many waiting terms bring on a refit at once.
PENDING_TERMS = 16_384

# Features. So many arms of every so-manieth offer show how their numbers spread.
SAMPLED_ARMS = 8
# The largest standard score, and the most by which one value can widen a number's range.
REACH = 4.0
# Bins to a standard deviation.
BINS = 1.5
# The kernel falls to 1/e at this share of the contexts' total variance.
KERNEL_WIDTH = 0.5
# The plays after which an arm with features gets a regression of its own on the context.
RECURRING = 16
# A select leaves out a field of light terms that has explained fewer than so many variances of the noise.
TELLING = 2.0

# Noise. The clip level, in root mean squares of the clipped residuals (Huber's second proposal).
CLIP = 2.1
# The fence, in multiples of the few-th largest distance from the usual payoff.
FENCE = 2.0
# By what share both are wider when all but a few payoffs are the usual one.
SPARSE_SLACK = 0.8
# How many observations of about the same time one is held against.
NEIGHBOURS = 11
# Where an incident begins, in clip levels, and how rarely chance may pass for an arm's own.
INCIDENT = 15.0
FALSE_ALARM = 0.01
# Squared standard errors by which the tail's mean must differ from 0 before it counts: if all of the tail
# lies on one side, and how many more as it comes to lie on both.
TAIL_DOUBT = 3.0
TWO_SIDED_DOUBT = 30.0
# The contexts and the light terms learn half of the tail once its mean is 1 / √this standard errors from 0.
TAIL_TRUST = 1e-3

# Priors, as shares of the bodies' variance. The shared regression's are across a column's range.
VECTOR_SHARE = 6.0
FEATURE_SHARE = 2.0
BARE_SHARE = 1.0
DESCRIBED_SHARE = 0.02
CONTEXT_SHARE = 1.0
LIGHT_SHARE = 0.2
LEVEL_SHARE = 0.02
# Factors on those: for a context's effect on all arms alike, for features under rare purchases, and for
# what is learned on top of inherited effects.
SHARED_SHARE = 0.1
SPARSE_SHARE = 0.005
INHERITED_SHARE = 0.01
# The tail's priors are of its squared mean plus a floor: a factor on the shares above, and a bare id's own.
TAIL_FLOOR = 0.004
TAIL_SHARE = 0.0375
TAIL_BARE = 0.25
# The variance of what a vector's coefficients have in common, in units of how they differ.
COMMON = 1.0
# How many effects' worth of belief stands behind a prior.
BELIEF = 1.0
TAIL_BELIEF = 3.0
# In deep noise the shares are far too wide, so expect no more than so many sampling variances.
DETECTABLE = 2.0
CONTEXT_DETECTABLE = 1.0

# The baseline. The observations in a new stretch.
STRETCH = 4
# Late observations may cut a stretch that is so many times as large as the average.
CROWDED = 8.0
# A contrast is a jump beyond so many squared clip levels.
JUMP = 2.0
# One that is left less than this weight is beyond chance.
SURE_JUMP = 0.1
# The log odds in favour of a baseline that stands still.
STILL_ODDS = 2.0
# Too slow a pace would blame arms for their times, so allow for this many times the likeliest.
RATE_MARGIN = 4.0
# Out of order, a move comes to light slowly and may pass for the arms' doing, so the pace is at least this.
UNORDERED_RATE = 5e-4

# A change of best arm. The test looks for gaps that have closed, of up to so many standard deviations of
# the noise.
LARGEST_GAP = 2.0
# The log likelihood ratio at which it fires.
ALARM = 10.0
# The squared gaps' worth of belief that predictions are as good as the model takes them to be.
CALIBRATED = 200.0
# The weight that an alarm leaves to all that was learned.
KEPT = 0.1
# After the baseline falls by so many standard deviations within so many observations, this share of the
# traffic is spread evenly.
FALL = 0.5
UNREST_LIFE = 1000
UNREST = 0.04

# Exploration. The share of a gap's variance that counts even if playing the leader teaches as much.
LEAST_DOUBT = 0.1
# The share that counts of the variance of a context's effect, which other contexts teach too.
CONTEXT_DOUBT = 0.5
# With a context, an arm that is z standard deviations of the noise behind weighs up to this over z² n more.
CURIOSITY = 16.0
# How much less than their summed weight a crowd of challengers gets: 0 is all of it, 1 the strongest one's.
CROWDING = 0.5
# The share of traffic spread evenly: this over the root of the observations remembered, and the least.
FLOOR = 0.1
LEAST_FLOOR = 0.001
PROVING_FLOOR = 0.05
