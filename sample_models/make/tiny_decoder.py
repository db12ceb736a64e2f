"""A two-layer Llama with grouped-query attention, on a prompt of 24 tokens."""

import torch
from dumps import write_sample
from torch import nn
from transformers import LlamaConfig, LlamaForCausalLM

TOKENS = 24
CONFIG = LlamaConfig(
    vocab_size=100,
    hidden_size=64,
    intermediate_size=176,
    num_hidden_layers=2,
    num_attention_heads=4,
    num_key_value_heads=2,
    use_cache=False,
)


class Wrap(nn.Module):
    """Takes the mask and the positions as inputs, and returns only the logits."""

    def __init__(self, model):
        super().__init__()
        self.model = model

    def forward(self, tokens, mask, positions):
        return self.model(input_ids=tokens, attention_mask=mask, position_ids=positions).logits


if __name__ == "__main__":
    torch.manual_seed(0)
    inputs = (
        torch.randint(CONFIG.vocab_size, (1, TOKENS)),
        torch.full((1, 1, TOKENS, TOKENS), -torch.inf).triu(1),
        torch.arange(TOKENS)[None],
    )
    write_sample("tiny_decoder", Wrap(LlamaForCausalLM(CONFIG)), inputs, packages=["transformers"])
