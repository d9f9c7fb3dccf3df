"""Times public models, whole, against the best peer.

    PYTHONPATH=build/python .peers/bin/python benchmarks/whole_models.py [--contest NAME] [GLOB...]

Each implementation has a process of its own, which is stopped while another is timed. Rounds
alternate in a random order, and a speed-up is the median of their ratios. Errors are from eager
PyTorch in f32, or for speech from ONNX Runtime. Exports and quantised files are made once, and
kept in build/models.
"""

import argparse
import logging
import multiprocessing
import os
import random
import signal
import statistics
import sys
import time
import warnings
from fnmatch import fnmatch
from pathlib import Path

import numpy as np

FOLDER = Path(__file__).resolve().parents[1] / "build/models"
THREADS = len(os.sched_getaffinity(0))
# The shape of an image or a spectrogram, or the batch and length of a text.
MODELS = {
    "microsoft/resnet-50": ("pixel_values", 1, 3, 224, 224),
    "google/vit-base-patch16-224": ("pixel_values", 1, 3, 224, 224),
    "google-bert/bert-base-uncased": ("input_ids", 1, 128),
    "sentence-transformers/all-MiniLM-L6-v2": ("input_ids", 8, 64),
    "openai-community/gpt2": ("input_ids", 1, 256),
    "openai/whisper-tiny": ("input_features", 1, 80, 3000),
}
# These are published as ONNX files.
SPEECH = {
    "rhasspy/piper-voices": "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx",
    "onnx-community/Kokoro-82M-v1.0-ONNX": "onnx/model.onnx",
}
# Ours, and then each set of peers that they are compared with.
F32_PEERS = ["eager", "inductor frozen", "onnxruntime", "openvino"]
CONTESTS = {
    "frozen": (["kingpost frozen", "kingpost onnx"], F32_PEERS),
    "live": (["kingpost live"], ["eager", "inductor live"]),
    "int8": (
        ["kingpost onnx int8", "kingpost onnx dynamic"],
        ["eager", "onnxruntime", "openvino"],
        ["eager int8", "onnxruntime dynamic", "openvino dynamic"],
    ),
    "qdq": (["kingpost onnx qdq"], ["onnxruntime qdq", "openvino qdq"]),
    "speech": (["kingpost onnx"], ["onnxruntime"]),
}


def sentence_for(name, phonemes=50):
    """Random phonemes. Piper's noise is off, so that every engine gives the same length."""
    draws = np.random.default_rng(0)
    if "piper" in name:
        ids = [1, 0, *(x for each in draws.integers(14, 60, phonemes) for x in (each, 0)), 2]
        lengths, scales = np.array([len(ids)]), np.float32([0, 1, 0])
        return {"input": np.array([ids]), "input_lengths": lengths, "scales": scales}
    ids = np.array([[0, *draws.integers(43, 130, phonemes), 0]])
    style = draws.standard_normal((1, 256), np.float32) / 10
    return {"input_ids": ids, "style": style, "speed": np.float32([1])}


def feed_of(name, seed=0):
    if name in SPEECH:
        return sentence_for(name)
    (port, *shape), draws = MODELS[name], np.random.default_rng(seed)
    if port != "input_ids":
        return {port: draws.standard_normal(shape, np.float32)}
    lengths = np.linspace(shape[1], shape[1] // 3, shape[0]).astype(int)
    mask = (np.arange(shape[1]) < lengths[:, None]).astype(np.int64)
    return {port: draws.integers(1000, 20000, shape), "attention_mask": mask}


def torch_model(name):
    import torch
    from transformers import AutoModel

    class FirstOutput(torch.nn.Module):
        def __init__(self, model):
            super().__init__()
            self.model = model.get_encoder() if model.config.is_encoder_decoder else model
            self.model.config.use_cache = False
            self.ports = list(feed_of(name))

        def forward(self, *inputs):
            return self.model(**dict(zip(self.ports, inputs, strict=True)))[0]

    torch.set_grad_enabled(False)
    torch.set_num_threads(THREADS)
    inputs = tuple(map(torch.from_numpy, feed_of(name).values()))
    return FirstOutput(AutoModel.from_pretrained(name)).eval(), inputs


def onnx_file(name, form=""):
    if name in SPEECH:
        from huggingface_hub import hf_hub_download

        return hf_hub_download(name, SPEECH[name])
    path = FOLDER / f"{name.partition('/')[2]}.{form or 'f32'}.onnx"
    if path.exists():
        return path
    FOLDER.mkdir(parents=True, exist_ok=True)
    partial = path.with_suffix(".part")
    if not form:
        import torch

        ports = list(feed_of(name))
        torch.onnx.export(
            *torch_model(name), partial, input_names=ports, dynamo=False, opset_version=17
        )
        return partial.rename(path)
    from onnxruntime import quantization

    # Folds the exporter's copies of equal weights, which the quantiser would leave in f32.
    quantization.quant_pre_process(onnx_file(name), partial, skip_symbolic_shape=True)
    if form == "dynamic":
        quantization.quantize_dynamic(partial, partial, op_types_to_quantize=["MatMul", "Gemm"])
        return partial.rename(path)
    feeds = (feed_of(name, seed) for seed in range(1, 5))
    reader = type("Reader", (), {"get_next": lambda _: next(feeds, None)})()
    unsigned = quantization.QuantType.QUInt8
    quantization.quantize_static(
        partial, partial, reader, per_channel=True, activation_type=unsigned
    )
    return partial.rename(path)


def through_torch(name, engine, options):
    import torch

    model, inputs = torch_model(name)
    if engine == "kingpost":
        model = torch.compile(model, backend="kingpost", options={"freezing": "frozen" in options})
    elif engine == "inductor":
        from kingpost_worker.peers.pytorch.peer import let_compiler_vectorise
        from torch._inductor import config

        let_compiler_vectorise()
        config.freezing = "frozen" in options
        model = torch.compile(model)
    elif "int8" in options:
        model = torch.ao.quantization.quantize_dynamic(model, {torch.nn.Linear})
    return lambda: model(*inputs)


def prepared(name, implementation):
    engine, *options = implementation.split()
    if engine in ("eager", "inductor") or (engine == "kingpost" and "onnx" not in options):
        return through_torch(name, engine, options)
    form = next((each for each in options if each in ("dynamic", "qdq")), "")
    path, feed = onnx_file(name, form), feed_of(name)
    if engine == "openvino":
        import openvino

        settings = {"INFERENCE_PRECISION_HINT": "f32", "INFERENCE_NUM_THREADS": THREADS}
        settings |= {"PERFORMANCE_HINT": "LATENCY", "ENABLE_HYPER_THREADING": True}
        request = openvino.Core().compile_model(path, "CPU", settings).create_infer_request()
        return lambda: request.infer(feed, share_inputs=True, share_outputs=True)[0]
    if engine == "kingpost":
        import kingpost

        session = kingpost.InferenceSession(path, weights="int8" if "int8" in options else "stored")
    else:
        import onnxruntime

        settings = onnxruntime.SessionOptions()
        settings.intra_op_num_threads = THREADS
        session = onnxruntime.InferenceSession(path, settings)
    return lambda: session.run(None, feed)[0]


def serve(name, implementation, pipe):
    sys.modules["openvino_telemetry"] = None  # Or importing OpenVINO starts its usage reports.
    sys.path.append(str(Path(__file__).resolve().parents[1] / "python"))
    os.environ["TORCHINDUCTOR_COMPILE_THREADS"] = "1"
    os.environ["HF_HUB_DISABLE_PROGRESS_BARS"] = "1"
    warnings.simplefilter("ignore")
    logging.disable(logging.WARNING)
    call = prepared(name, implementation)
    call()
    pipe.send(np.array(call()))
    while pipe.recv():
        call()  # The others have had the caches.
        start = time.perf_counter()
        call()
        pipe.send(time.perf_counter() - start)


class Worker:
    def __init__(self, name, implementation):
        context = multiprocessing.get_context("spawn")
        self.pipe, theirs = context.Pipe()
        self.process = context.Process(target=serve, args=(name, implementation, theirs))
        self.process.start()
        theirs.close()
        self.output, self.times = self.pipe.recv(), []
        os.kill(self.process.pid, signal.SIGSTOP)

    def time(self):
        os.kill(self.process.pid, signal.SIGCONT)
        self.pipe.send(True)
        self.times.append(self.pipe.recv())
        os.kill(self.process.pid, signal.SIGSTOP)


def contest(name, ours, peer_sets, rounds):
    """The speed-up of each of ours over the best of each set."""
    workers, reference = {}, "onnxruntime" if name in SPEECH else "eager"
    try:
        for each in dict.fromkeys(
            [reference, *ours, *(peer for peers in peer_sets for peer in peers)]
        ):
            workers[each] = Worker(name, each)
        for _ in range(rounds):
            for worker in random.sample(list(workers.values()), len(workers)):
                worker.time()
    finally:
        for worker in workers.values():
            worker.process.kill()
    print(name)
    medians = {each: statistics.median(worker.times) for each, worker in workers.items()}
    best = [min(peers, key=medians.get) for peers in peer_sets]
    wanted, speedups = workers[reference].output, {}
    for each, worker in workers.items():
        error = np.linalg.norm(worker.output - wanted) / np.linalg.norm(wanted)
        line = f"  {each:24}{1e3 * medians[each]:8.1f} ms  error {error:.1e}"
        for index, peer in enumerate(best if each in ours else ()):
            ratio = statistics.median(np.divide(workers[peer].times, worker.times))
            speedups[each, index] = ratio
            line += f"  {ratio:.2f}x {peer}"
        print(line, flush=True)
    return speedups


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("globs", nargs="*", default=["*"], help=", ".join(MODELS))
    parser.add_argument("--contest", choices=CONTESTS, default="frozen")
    parser.add_argument("--rounds", type=int, default=15)
    arguments = parser.parse_args()
    ours, *peer_sets = CONTESTS[arguments.contest]
    models = SPEECH if arguments.contest == "speech" else MODELS
    names = [name for name in models if any(fnmatch(name, glob) for glob in arguments.globs)]
    results = [contest(name, ours, peer_sets, arguments.rounds) for name in names]
    for each, index in results[0] if results else ():
        ratios = [result[each, index] for result in results]
        print(
            f"{each}, against the best of {', '.join(peer_sets[index])}: "
            f"geomean {statistics.geometric_mean(ratios):.2f}x, worst {min(ratios):.2f}x"
        )


if __name__ == "__main__":
    main()
