"""The parts of scripts/cluster-test."""
