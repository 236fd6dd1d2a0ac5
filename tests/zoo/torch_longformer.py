"""Sliding-window attention, at two batch sizes."""

import torch
from transformers import LongformerConfig, LongformerModel

torch.manual_seed(0)
sizes = {"vocab_size": 64, "hidden_size": 16, "intermediate_size": 32, "num_attention_heads": 2}
config = LongformerConfig(**sizes, num_hidden_layers=1, attention_window=4)
fast = torch.compile(LongformerModel(config).eval(), backend="eager")

with torch.no_grad():
    for batch in (2, 3):
        print(fast(torch.randint(3, 64, (batch, 8))).pooler_output.shape)
