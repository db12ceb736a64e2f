"""One denoising step of full-size SmolVLA: three cameras, no KV cache, fp8 weights.

The model is lerobot's VLAFlowMatching with the default SmolVLAConfig. Only the backbone's
config.json is downloaded.
"""

import importlib.util
import sys
import types
from pathlib import Path
from unittest import mock

import torch
from dumps import write_sample
from quantisation import BF16, quantise
from torch import nn
from transformers.models.smolvlm import modeling_smolvlm

CAMERAS = 3


def import_smolvla():
    """Import lerobot's network classes without its dataset, robot and training stack."""
    root = Path(importlib.util.find_spec("lerobot").origin).parent
    policies = types.ModuleType("lerobot.policies")
    policies.__path__ = [str(root / "policies")]
    sys.modules["lerobot.policies"] = policies
    for unused in (
        "datasets.utils",
        "utils.io_utils",
        "policies.utils",
        "policies.pretrained",
        "utils.utils",
    ):
        sys.modules[f"lerobot.{unused}"] = mock.MagicMock()
    sys.modules["lerobot.policies.pretrained"].PreTrainedPolicy = nn.Module
    sys.modules["lerobot.utils.utils"].get_safe_dtype = lambda dtype, device: dtype

    from lerobot.policies.smolvla import modeling_smolvla, smolvlm_with_expert

    # The tokenizer is only asked for two special-token ids that the default config never uses.
    ids = types.SimpleNamespace(fake_image_token_id=0, global_image_token_id=0)
    smolvlm_with_expert.AutoProcessor = types.SimpleNamespace(
        from_pretrained=lambda name: types.SimpleNamespace(tokenizer=ids)
    )
    return modeling_smolvla


def static_vision_embeddings(self, pixel_values, patch_attention_mask):
    """Stock code derives position ids from the mask's values; for a full image they are 0..n-1."""
    patches = self.patch_embedding(pixel_values).flatten(2).transpose(1, 2)
    return patches + self.position_embedding(torch.arange(patches.shape[1])[None])


def boolean_vision_mask(mask, dtype):
    n = mask.shape[1]
    return mask[:, None, None, :].expand(mask.shape[0], 1, n, n)


class OneStep(nn.Module):
    """Velocity prediction for one flow-matching step, prefix and suffix in a single pass."""

    def __init__(self, lerobot):
        super().__init__()
        self.model = lerobot.VLAFlowMatching(lerobot.SmolVLAConfig(device="cpu"))
        self.square_mask = lerobot.make_att_2d_masks

    def forward(self, cam0, cam1, cam2, cam0_on, cam1_on, cam2_on, tokens, token_on, state, x_t, t):
        m = self.model
        prefix = m.embed_prefix(
            [cam0, cam1, cam2], [cam0_on, cam1_on, cam2_on], tokens, token_on, state
        )
        suffix = m.embed_suffix(x_t, t)
        valid, starts_block = (torch.cat([prefix[i], suffix[i]], 1) for i in (1, 2))
        (_, hidden), _ = m.vlm_with_expert(
            attention_mask=self.square_mask(valid, starts_block),
            position_ids=valid.cumsum(1) - 1,
            inputs_embeds=[prefix[0], suffix[0]],
            use_cache=False,
            fill_kv_cache=False,
        )
        return m.action_out_proj(hidden)


def example_inputs(cfg):
    h, w = cfg.resize_imgs_with_padding
    n = cfg.tokenizer_max_length
    return (
        *(torch.rand(1, 3, h, w, dtype=BF16) for _ in range(CAMERAS)),
        *(torch.ones(1, dtype=torch.bool) for _ in range(CAMERAS)),
        torch.randint(1000, (1, n)),
        torch.ones(1, n, dtype=torch.bool),
        torch.randn(1, cfg.max_state_dim, dtype=BF16),
        torch.randn(1, cfg.chunk_size, cfg.max_action_dim, dtype=BF16),
        torch.ones(1, dtype=BF16),
    )


if __name__ == "__main__":
    modeling_smolvlm.SmolVLMVisionEmbeddings.forward = static_vision_embeddings
    modeling_smolvlm._prepare_4d_attention_mask = boolean_vision_mask
    torch.manual_seed(0)
    model = OneStep(import_smolvla()).to(BF16).requires_grad_(False)
    quantise(model)
    write_sample(
        "smolvla_fp8",
        model,
        example_inputs(model.model.config),
        packages=("lerobot", "transformers"),
        suffix=".xz",
        # IREE 3.14 cannot legalise `bool & bool`.
        decompositions={torch.ops.aten.__and__.Tensor: torch.logical_and},
    )
