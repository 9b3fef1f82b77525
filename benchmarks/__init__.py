"""Speed and memory, as ratios to peers in the same run. `make benchmarks` runs them all."""
