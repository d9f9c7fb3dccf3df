"""KernelBench's problem files, and the models that they and their solutions define."""
