"""Hostile tenants, played against a Hedgerow of the test's own and judged from outside.

    moves.py        what tenants and the operator try
    game.py         interleaves the moves in rounds, and keeps the record of a seed
    reference.py    where each namespace belongs by right, and who may lift which limit
    invariants.py   what must hold once the cluster is at rest
    features/       the moves, the reference and the invariants of each later feature, listed in feature_list.py
    real.py         a site on a real control plane
    in_memory.py    a site on an imitation of one
    __main__.py     `make hostile`

Only the sites import anything from the product.
"""
