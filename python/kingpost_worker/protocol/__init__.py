"""The worker protocol: its messages and loop, and the cases and tensors that they carry."""
