"""What the tests, the demo and the benchmark share. Standard library only."""
