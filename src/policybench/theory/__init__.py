"""Checks policy-gradient theory, and the estimators in algorithms/, on MDPs that can be solved.

- `mdp`, `mdp_file`, `examples` and `environments` define the MDPs, and `seeds` the random streams.
- `solver`, `moments`, `trust_region` and `entropy` compute exact answers on them.
- `estimation` runs the estimators of algorithms/ on episodes of those MDPs.
- `checks` compares identities and estimators with the exact answers.
- `overestimation` reads and stores the one study that needs training runs.
- `sections` and `report` write the report, and `command` is `policybench theory`.
"""
