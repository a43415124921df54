"""`highdraw demo`: a sample site with simulated visitors."""
