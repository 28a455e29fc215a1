"""`hedgerow doctor`: gather facts from a cluster, judge them, and say how to mend what is wrong."""
