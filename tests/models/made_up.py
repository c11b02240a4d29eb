"""A language model with random weights and a tokenizer of its own: nothing is downloaded."""

import string

import torch
from tokenizers import Tokenizer, models
from transformers import GPT2Config, GPT2LMHeadModel, PreTrainedTokenizerFast


def save_language_model(folder, merges=(), seed=0, positions=128):
    """A token is a character, or one of the pairs in `merges`."""
    words = [*string.printable, *("".join(pair) for pair in merges)]
    pieces = models.BPE({word: i for i, word in enumerate(words)}, list(merges))
    PreTrainedTokenizerFast(tokenizer_object=Tokenizer(pieces)).save_pretrained(folder)
    sizes = {"n_layer": 2, "n_head": 2, "n_embd": 16, "n_positions": positions}
    words = {"vocab_size": len(words), "bos_token_id": 0, "eos_token_id": 0}
    with torch.random.fork_rng():
        torch.manual_seed(seed)
        GPT2LMHeadModel(GPT2Config(initializer_range=0.4, **sizes, **words)).save_pretrained(folder)
    return folder
