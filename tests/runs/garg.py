"""A model with the layout of Garg et al.'s, built on Hugging Face's defaults, and its folder."""

import torch
import yaml
from torch import nn
from transformers import GPT2Config, GPT2Model

SIZES = {"n_dims": 3, "n_positions": 14, "n_embd": 16, "n_layer": 2, "n_head": 2}


class Theirs(nn.Module):
    def __init__(self, seed=0):
        super().__init__()
        torch.manual_seed(seed)
        config = GPT2Config(n_positions=28, n_embd=16, n_layer=2, n_head=2, initializer_range=0.3)
        self._read_in = nn.Linear(3, 16)
        self._backbone = GPT2Model(config)
        self._read_out = nn.Linear(16, 1)
        self.eval()

    @torch.no_grad()
    def predict(self, xs, ys):
        tokens = torch.zeros(len(xs), 2 * xs.shape[1], 3)
        tokens[:, ::2], tokens[:, 1::2, 0] = torch.tensor(xs), torch.tensor(ys)
        hidden = self._backbone(inputs_embeds=self._read_in(tokens)).last_hidden_state
        return self._read_out(hidden)[:, ::2, 0].double().numpy()

    def old_state_dict(self):
        """As transformers 4.17 saved it."""
        masks = {"bias": torch.ones(1, 1, 28, 28).tril().byte(), "masked_bias": torch.tensor(-1e4)}
        buffers = {f"_backbone.h.{i}.attn.{name}": masks[name] for i in (0, 1) for name in masks}
        return self.state_dict() | buffers


def write_config(folder, model=None, **training):
    folder.mkdir(exist_ok=True)
    training = {"task": "linear_regression", "curriculum": {"points": {"end": 11}}, **training}
    config = {"model": {"family": "gpt2", **SIZES, **(model or {})}, "training": training}
    (folder / "config.yaml").write_text(yaml.safe_dump({**config, "out_dir": "../models"}))


def write_state(folder, weights, step=500_000):
    state = {"model_state_dict": weights, "optimizer_state_dict": {"state": {}}, "train_step": step}
    torch.save(state, folder / "state.pt")
