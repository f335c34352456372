"""The debate: rounds, topologies, pruning, refutation and deciding."""
