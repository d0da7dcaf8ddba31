"""The run store: one zarr group with checkpoints and a result. docs/run-store.md has the format."""
