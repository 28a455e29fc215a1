"""Start `hedgerow` and `kubectl-hns` as forks of a process that has imported their libraries already.

Those imports are most of what a start costs. Each run is still a process of its own, which imports Hedgerow's code
afresh. The demo, the manual's commands, the replicas of `hedgerow dev` and the real node start in the ordinary way.
"""
