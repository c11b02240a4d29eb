"""A language model with random weights and a tokenizer of its own: nothing is downloaded."""

import string

import torch
from tokenizers import Tokenizer, models, pre_tokenizers, processors
from transformers import GPT2Config, GPT2LMHeadModel, PreTrainedTokenizerFast


def save_language_model(folder, merges=(), seed=0, positions=128, in_bytes=False):
    """A token is a character, or a byte as in GPT-2, or one of the pairs in `merges`."""
    letters = sorted(pre_tokenizers.ByteLevel.alphabet()) if in_bytes else string.printable
    words = [*letters, *("".join(pair) for pair in merges)]
    tokenizer = Tokenizer(models.BPE({word: i for i, word in enumerate(words)}, list(merges)))
    if in_bytes:
        tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
        tokenizer.post_processor = processors.ByteLevel(trim_offsets=True)
    PreTrainedTokenizerFast(tokenizer_object=tokenizer).save_pretrained(folder)
    sizes = {"n_layer": 2, "n_head": 2, "n_embd": 16, "n_positions": positions}
    words = {"vocab_size": len(words), "bos_token_id": 0, "eos_token_id": 0}
    with torch.random.fork_rng():
        torch.manual_seed(seed)
        GPT2LMHeadModel(GPT2Config(initializer_range=0.4, **sizes, **words)).save_pretrained(folder)
    return folder
