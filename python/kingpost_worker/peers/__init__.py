"""The rivals that `--against` names, a folder each, and what they share."""
