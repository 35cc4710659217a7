"""Measurements beside the peers. Without this file, the `benchmarks` that Opacus installs would be imported."""
