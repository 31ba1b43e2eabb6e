"""The benchmarks. Start them with bench/run, which keeps them off the network."""
