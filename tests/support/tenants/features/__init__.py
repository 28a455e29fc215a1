"""Each feature has its moves in one file, and a judge, written from the manual, in another."""
