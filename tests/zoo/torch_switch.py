"""A mixture of experts, called with no attention mask."""

import torch
from transformers import SwitchTransformersConfig, SwitchTransformersModel

torch.manual_seed(0)
sizes = {"vocab_size": 64, "d_model": 16, "d_kv": 8, "d_ff": 32, "num_heads": 2, "num_experts": 2}
layers = {"num_layers": 1, "num_sparse_encoder_layers": 1}
layers |= {"num_decoder_layers": 1, "num_sparse_decoder_layers": 1}
model = SwitchTransformersModel(SwitchTransformersConfig(**sizes, **layers)).eval()
fast = torch.compile(model, backend="eager")

tokens = torch.randint(3, 64, (2, 6))
with torch.no_grad():
    print(fast(input_ids=tokens, decoder_input_ids=tokens).last_hidden_state.shape)
