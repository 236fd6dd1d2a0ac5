"""Exports a one-layer Llama with random weights, with a dynamic batch and length."""

import torch
from transformers import LlamaConfig, LlamaForCausalLM

torch.manual_seed(0)
sizes = {"vocab_size": 32, "hidden_size": 16, "intermediate_size": 16, "num_attention_heads": 2}
model = LlamaForCausalLM(LlamaConfig(num_hidden_layers=1, use_cache=False, **sizes)).eval()
free = {0: torch.export.Dim("batch", max=8), 1: torch.export.Dim("length", max=64)}
ids = torch.randint(32, (2, 5))
program = torch.export.export(model, (ids,), dynamic_shapes={"input_ids": free})
print(program.module()(torch.randint(32, (3, 7))).logits.shape)
