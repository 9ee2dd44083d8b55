"""Where eligibility traces are kept. A store holds numbers; the equations are the critic's.

A store serves one or more predictions, its lanes. All three offer these methods:

``lanes()``, ``position(feature, lane)``
    The number of lanes, and the flat position of a weight.
``touch(rule, row, start, now, values)``
    Decay the traces, bring the active weights up to date, and add each lane's value to ``values``.
``read(rule, row, start, values)``
    Add each lane's value of any state to ``values``, and change nothing.
``trace(i)``, ``set_trace(i, lane, trace)``
    The trace of a weight that was just touched.
``push(rule, stage, now)``
    Step each weight by its lane's ``step`` times its trace. On overflow, step none and say so.
``set_magnitude(rule, lane, magnitude)``
    Change EG's magnitude for a lane, after the steps that were taken under the old one.
``prefetch(rule, near, far)``
    Hint that two rows come next.
``largest(lane)``, ``paid_copy(rule)``, ``pay(rule)``
    Uncompiled: a bound on a lane's traces, and what makes the store a table's ``debts``.
"""
