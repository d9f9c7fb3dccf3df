"""Loading and hosting the Python file that `--kernel` names."""
