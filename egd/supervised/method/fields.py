"""The names of the rows and lanes of the method's arrays."""

# A slot's record has three statistics, and then five fields for each class: 32 bytes for one.
SCALE, MASS, BORN, HEADER = range(4)
WEIGHT, EVIDENCE, TRACKER_WEIGHT, TRACKER_EVIDENCE, LAG, FIELDS = range(6)
ANCHOR = TRACKER_WEIGHT  # the given part of a weight, under a penalty, where there is no tracker

# The *stages* are the scores that a row is judged by. Each has a lane.
FILTER, TRACKER, AVERAGED, SETTLED, TRACKED, FOLLOWING, BASE = range(7)

# Of `Members`.
NOISE, SHARE, BEND, LOSS, LEAST_FADING, LEAST_SHARE, MOST_SHARE = range(7)  # stages
LEVEL, TALLY, ECHO, LAST_LEAD = range(4)  # classes
DRIFT, SLOPE = range(2)  # solution: how far a column's centre has moved, and its weight
TARGET, REST, CELLS = range(3)  # held: slot i is at CELLS + i

# Of `Work`.
INPUT, VALUE, ABSENT, CENTRE, CELL = range(5)  # doubles
COUNT, INVERSE, SPAN, OWES, GAP = range(1, 6)  # singles, after INPUT
SCORE, WAY, ERROR, CURVATURE = range(0, 32, 8)  # judged: each has the lanes of the stages
ERRORS, CURVATURES = 3, 5  # sums: after those of FILTER, TRACKER and AVERAGED, two of each
