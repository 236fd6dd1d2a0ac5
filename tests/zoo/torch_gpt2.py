"""Greedy generation with a one-layer GPT-2."""

import torch
from transformers import GPT2Config, GPT2LMHeadModel

torch.manual_seed(0)
sizes = {"vocab_size": 64, "n_positions": 32, "n_embd": 16, "n_layer": 1, "n_head": 2}
config = GPT2Config(**sizes, bos_token_id=1, eos_token_id=2, pad_token_id=0)
model = GPT2LMHeadModel(config).eval()
model.forward = torch.compile(model.forward, backend="eager")

prompt = torch.randint(3, 64, (1, 5))
print(model.generate(prompt, max_new_tokens=4, min_new_tokens=4, do_sample=False).tolist())
