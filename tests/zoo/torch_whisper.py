"""A training step of a speech model, at two batch sizes."""

import torch
from transformers import WhisperConfig, WhisperForConditionalGeneration

torch.manual_seed(0)
sizes = {"vocab_size": 64, "d_model": 16, "num_mel_bins": 8, "max_source_positions": 8}
for side in ("encoder", "decoder"):
    sizes |= {f"{side}_layers": 1, f"{side}_attention_heads": 2, f"{side}_ffn_dim": 32}
marks = {"pad_token_id": 0, "bos_token_id": 1, "eos_token_id": 2, "decoder_start_token_id": 1}
config = WhisperConfig(**sizes, **marks, begin_suppress_tokens=None)
fast = torch.compile(WhisperForConditionalGeneration(config).train(), backend="eager")

for batch in (2, 3):
    loss = fast(torch.randn(batch, 8, 16), labels=torch.randint(3, 64, (batch, 4))).loss
    loss.backward()
    print(round(loss.item(), 3))
