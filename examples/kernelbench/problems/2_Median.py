import torch
from torch import nn


class Model(nn.Module):
    """kingpost has no median, so this stays with PyTorch and is left out of the `own` scores."""

    def forward(self, counts, axis):
        return counts.median(axis).values


def get_inputs():
    return [torch.randint(1000, (64, 101)), 1]


def get_init_inputs():
    return []
