"""Ctrl-C stops a model's work, and leaves the model usable."""

import os
import signal
import subprocess

import pytest
from llama_folders import BINARY, save_seeded

# A prompt so long takes minutes. The alarm fails a run that goes on after the signal.
PRELUDE = """
        import os, signal, threading, kingpost as kp
        model = kp.Llama({folder!r})
        before = model.logits([1, 2, 3])
        long = [5] * 2**20
        def interrupted(work):
            threading.Timer(0.5, os.kill, [os.getpid(), signal.SIGINT]).start()
            signal.alarm(60)
            try:
                work()
            except KeyboardInterrupt:
                return abs(model.logits([1, 2, 3]) - before).max() < 1e-5
"""


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("long")
    sizes = {"num_attention_heads": 2, "num_key_value_heads": 1, "head_dim": 8, "vocab_size": 704}
    save_seeded(folder, max_position_embeddings=2**21, **sizes)
    return str(folder)


def test_a_long_prompt(python, folder):
    printed = python(
        PRELUDE.format(folder=folder)
        + """
        print(interrupted(model.generate(long).__next__))
        def own_handler(*_):
            raise KeyboardInterrupt
        signal.signal(signal.SIGINT, own_handler)
        print(interrupted(model.generate(long).__next__))
        print(interrupted(lambda: model.logits(long[: 2**18])))"""
    )
    assert printed.split() == ["True"] * 3


def test_a_generation_goes_on_with_no_text_lost(python, folder):
    printed = python(
        PRELUDE.format(folder=folder)
        + """
        generation = model.generate([1], max_tokens=2**20, seed=1)
        pieces = []
        def stop_after_a_step(frame, event, function):
            if event == "line" and len(generation._core.tokens()) == 5:
                raise KeyboardInterrupt
            return stop_after_a_step
        import itertools, sys
        sys.settrace(stop_after_a_step)
        try:
            for piece in generation:
                pieces.append(piece)
        except KeyboardInterrupt:
            pieces += itertools.islice(generation, 20 - len(pieces))
        print(pieces == list(itertools.islice(model.generate([1], seed=1), 20)))"""
    )
    assert printed == "True\n"


def test_the_command(folder):
    words = [BINARY, "generate", "--model", folder, "--prompt", "a", "--max-tokens", str(2**20)]
    with subprocess.Popen(words, stdout=subprocess.PIPE) as process:
        os.read(process.stdout.fileno(), 1)
        process.send_signal(signal.SIGINT)
        assert process.wait(60) == -signal.SIGINT
