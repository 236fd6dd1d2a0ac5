"""Ports a small transformer block from torch to Paddle, with a mistake for `d2s compare` to find.

    d2s run --sink jsonl:torch.jsonl examples/port_block.py torch
    d2s run --sink jsonl:paddle.jsonl examples/port_block.py paddle --mistake norm
    d2s compare torch.jsonl paddle.jsonl

The two versions give their layers the same names, so their probes line up.
"""

import argparse

import numpy as np

from d2s_logging import probe, probe_layers

VOCABULARY, LENGTH, WIDTH, HEADS = 50, 6, 16, 2
SIZE = WIDTH // HEADS
LINEARS = {  # inputs and outputs
    "qkv": (WIDTH, 3 * WIDTH),
    "project": (WIDTH, WIDTH),
    "expand": (WIDTH, 4 * WIDTH),
    "contract": (4 * WIDTH, WIDTH),
}
TOKENS = np.array([[3, 14, 15, 9, 26, 5], [35, 8, 9, 7, 9, 32]])


def checkpoint():
    """Stands in for trained weights, in torch's layout."""
    shapes = {"words.weight": (VOCABULARY, WIDTH), "positions.weight": (LENGTH, WIDTH)}
    for name in "norm1", "norm2":
        shapes |= {f"{name}.weight": WIDTH, f"{name}.bias": WIDTH}
    for name, (inputs, outputs) in LINEARS.items():
        shapes |= {f"{name}.weight": (outputs, inputs), f"{name}.bias": outputs}
    random = np.random.default_rng(0)
    return {name: random.normal(0, 0.3, shape).astype("float32") for name, shape in shapes.items()}


def run_torch(weights):
    import torch
    from torch import nn

    class Block(nn.Module):
        def __init__(self):
            super().__init__()
            self.words = nn.Embedding(VOCABULARY, WIDTH)
            self.positions = nn.Embedding(LENGTH, WIDTH)
            self.norm1, self.norm2 = nn.LayerNorm(WIDTH), nn.LayerNorm(WIDTH)
            for name, sizes in LINEARS.items():
                self.add_module(name, nn.Linear(*sizes))

        def forward(self, tokens):
            x = self.words(tokens) + self.positions(torch.arange(LENGTH))
            qkv = self.qkv(self.norm1(x)).view(-1, LENGTH, 3, HEADS, SIZE)
            q, k, v = qkv.permute(2, 0, 3, 1, 4)
            attention = probe(torch.softmax(q @ k.mT / SIZE**0.5, -1), "attention")
            x = x + self.project((attention @ v).transpose(1, 2).flatten(2))
            return x + self.contract(nn.functional.gelu(self.expand(self.norm2(x))))

    model = Block()
    model.load_state_dict({name: torch.tensor(value) for name, value in weights.items()})
    with probe_layers(model):
        probe(model(torch.tensor(TOKENS)), "output")


def convert(weights, mistake):
    """torch's weights, in Paddle's layout."""
    ported = weights | {f"{name}.weight": weights[f"{name}.weight"].T for name in LINEARS}
    if mistake == "norm":  # the scale and the bias have one shape, so they load either way round
        ported |= {"norm2.weight": weights["norm2.bias"], "norm2.bias": weights["norm2.weight"]}
    if mistake == "positions":  # as when sines and cosines are interleaved, and not side by side
        halves = weights["positions.weight"].reshape(LENGTH, 2, -1)
        ported["positions.weight"] = halves.transpose(0, 2, 1).reshape(LENGTH, WIDTH)
    return ported


def run_paddle(weights):
    import paddle
    from paddle import nn

    class Block(nn.Layer):
        def __init__(self):
            super().__init__()
            self.words = nn.Embedding(VOCABULARY, WIDTH)
            self.positions = nn.Embedding(LENGTH, WIDTH)
            self.norm1, self.norm2 = nn.LayerNorm(WIDTH), nn.LayerNorm(WIDTH)
            for name, sizes in LINEARS.items():
                self.add_sublayer(name, nn.Linear(*sizes))

        def forward(self, tokens):
            x = self.words(tokens) + self.positions(paddle.arange(LENGTH))
            qkv = self.qkv(self.norm1(x)).reshape([-1, LENGTH, 3, HEADS, SIZE])
            q, k, v = qkv.transpose([2, 0, 3, 1, 4]).unbind()
            scores = paddle.matmul(q, k, transpose_y=True) / SIZE**0.5
            attention = probe(nn.functional.softmax(scores), "attention")
            x = x + self.project((attention @ v).transpose([0, 2, 1, 3]).flatten(2))
            return x + self.contract(nn.functional.gelu(self.expand(self.norm2(x))))

    model = paddle.jit.to_static(Block(), full_graph=True)
    model.set_state_dict(weights)
    with probe_layers(model):
        probe(model(paddle.to_tensor(TOKENS)), "output")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("framework", choices=["torch", "paddle"])
    parser.add_argument("--mistake", choices=["norm", "positions", "none"], default="norm")
    arguments = parser.parse_args()
    if arguments.framework == "torch":
        run_torch(checkpoint())
    else:
        run_paddle(convert(checkpoint(), arguments.mistake))
