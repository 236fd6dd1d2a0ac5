"""Greedy generation with a one-layer T5, whose encoder and decoder share one class."""

import torch
from transformers import T5Config, T5ForConditionalGeneration

torch.manual_seed(0)
sizes = {"vocab_size": 64, "d_model": 16, "d_kv": 8, "d_ff": 32, "num_layers": 1, "num_heads": 2}
model = T5ForConditionalGeneration(T5Config(**sizes, decoder_start_token_id=0)).eval()
model.forward = torch.compile(model.forward, backend="eager")

for length in (5, 7):
    prompt = torch.randint(3, 64, (1, length))
    print(model.generate(prompt, max_new_tokens=3, min_new_tokens=3, do_sample=False).tolist())
