"""Runs the torch peer on PyTorch's meta device, for each workload of a results file, and fails if
a call also takes a tensor on the host, as it would on a GPU.
"""

import json
import sys
from pathlib import Path

import numpy as np
import torch
from kingpost import _core
from kingpost_worker.peers.pytorch.peer import TorchPeer
from kingpost_worker.protocol.arrays import STORAGE, to_torch
from kingpost_worker.protocol.implementation import Case, Tensors
from kingpost_worker.protocol.workload import Workload
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves


class OnlyMeta(TorchDispatchMode):
    def __torch_dispatch__(self, function, types, args=(), kwargs=None):
        tensors = [each for each in tree_leaves((args, kwargs)) if torch.is_tensor(each)]
        assert all(tensor.is_meta or tensor.ndim == 0 for tensor in tensors), function
        return function(*args, **(kwargs or {}))


def run(workload):
    def array(name):
        return np.zeros(workload.types[name].shape, STORAGE[workload.types[name].dtype])

    tensors = Tensors(
        {name: array(name) for name in workload.variables},
        [array(name) for name in workload.outputs],
        array,
        lambda values, dtype: to_torch(values, dtype).to("meta"),
        "meta",
    )
    call = TorchPeer().prepare(Case(workload, {}, 1, backend="cuda"), "eager", tensors)
    with OnlyMeta():
        assert all(result.is_meta for result in call.run())


workloads = json.loads(Path(sys.argv[1]).read_text())["workloads"]
definitions = {
    each["name"]: {
        "inputs": {name: kind for name, kind, *_ in each["inputs"]},
        "attributes": [name for name, *_ in each["attributes"]],
        "torch": each["torch"],
    }
    for each in _core.definitions()
}
for workload in workloads.values():
    for node in workload["nodes"]:
        node["definition"] = definitions[node["op"]]
    run(Workload.from_json(workload))
print(len(workloads))
