"""Speed and memory on a real control plane, each beside a bare client doing the same writes in the same run."""
