"""Chat templates that read the date or think, and labels that share their first tokens."""

from datetime import datetime

import numpy as np
import pandas as pd
import pytest
import torch
from transformers import AutoConfig, AutoModelForCausalLM, AutoTokenizer
from transformers.utils import chat_template_utils

from icl_noise import UserError, as_text, load_model, predict, sample_prompts
from icl_noise.data import Flip, Linear, Text
from tests.helpers import job
from tests.models.made_up import save_language_model

PROMPTS = sample_prompts(Linear(dim=1), 3, prompts=2)
TURNS = "{% for m in messages %}<{{ m.role }}>{{ m.content }};{% endfor %}"
DATED = "{% if strftime_now is defined %}{{ strftime_now('%d %b %Y, %H:%M') }}{% endif %}" + TURNS
# As Qwen3's: the last answer alone has an empty thought, and so has an open one without thinking.
THINKS_UNLESS_TOLD = (
    "{% for m in messages %}<{{ m.role }}>"
    "{% if loop.last and m.role == 'assistant' %}<t></t>{% endif %}{{ m.content }};{% endfor %}"
    "{% if add_generation_prompt %}<assistant>"
    "{% if enable_thinking is false %}<t></t>{% endif %}{% endif %}"
)


def chat_job(folder, template, chat=True):
    tokenizer = AutoTokenizer.from_pretrained(save_language_model(folder, positions=256))
    tokenizer.chat_template = template
    tokenizer.save_pretrained(folder)
    return job("model=language_model", f"model.name='{folder}'", f"model.chat={chat}")


def test_a_chat_is_the_same_on_every_day(tmp_path, monkeypatch):
    class Later(datetime):
        @classmethod
        def now(cls):
            return cls(2099, 1, 2)

    monkeypatch.setattr(chat_template_utils, "datetime", Later)
    model = chat_job(tmp_path, DATED).model.load()
    assert as_text(model, PROMPTS)[0].startswith("26 Jul 2024, 00:00<user>")


@pytest.mark.parametrize("switch", ["enable_thinking", "thinking", "thinking_budget"])
def test_thinking_is_switched_off(tmp_path, switch):
    template = f"{{{{ '/think' if {switch} | default(true) else '/no_think' }}}}" + TURNS
    assert as_text(chat_job(tmp_path, template).model.load(), PROMPTS)[0].startswith("/no_think")


def test_each_answer_opens_as_the_template_opens_one_without_thinking(tmp_path):
    model = chat_job(tmp_path, THINKS_UNLESS_TOLD).model.load()
    text = as_text(model, PROMPTS)[0]
    assert text.count("<assistant><t></t>") == text.count("<t>") == 3
    logits = model.network(torch.tensor([model.tokenizer.encode(text)])).logits[0, -1, :10]
    expected = logits.detach().softmax(0).numpy() @ (np.arange(10) - 4.5) * 0.6
    assert predict(model, PROMPTS)[0, -1] == pytest.approx(expected, abs=1e-5)


def test_a_thought_that_cannot_be_switched_off_is_not_opened(tmp_path):
    template = TURNS + "{% if add_generation_prompt %}<assistant><t>{% endif %}"
    assert "<t>" not in as_text(chat_job(tmp_path, template).model.load(), PROMPTS)[0]


@pytest.mark.parametrize(
    ("template", "chat", "version"),
    [(TURNS, True, 1), (DATED, False, 1), (DATED, True, 2), (THINKS_UNLESS_TOLD, True, 2)],
    ids=["plain", "no chat", "dated", "thinking"],
)
def test_only_a_chat_whose_text_changed_has_a_new_id(tmp_path, template, chat, version):
    assert chat_job(tmp_path, template, chat).model.spec.as_json()["version"] == version


WORDS = ("aab", "aac", "ad", "ef", "eg", "h")
SMALL = {"hidden_size": 16, "num_hidden_layers": 2, "vocab_size": 100, "initializer_range": 0.4}
HEADS = {"num_attention_heads": 2, "num_key_value_heads": 1, "intermediate_size": 16}


def plain_chance(model, text, word):
    """With a pass over the whole text for each letter of `word`."""
    chance = 1.0
    for i, letter in enumerate(word):
        options = sorted({other[i] for other in WORDS if other.startswith(word[:i])})
        tokens = torch.tensor([model.tokenizer.encode(text + word[:i])])
        logits = model.network(tokens, use_cache=False).logits[0, -1].detach()
        among = logits[model.tokenizer.convert_tokens_to_ids(options)].double().softmax(0)
        chance *= among[options.index(letter)].item()
    return chance


@pytest.mark.parametrize(
    ("kind", "sizes", "is_cached"),
    [
        ("gpt2", {"num_attention_heads": 2}, True),
        ("mistral", HEADS | {"sliding_window": 6}, True),
        ("bloom", {"num_attention_heads": 2}, True),
        ("mamba", {"state_size": 2}, False),
        ("lfm2", HEADS | {"layer_types": ["conv", "full_attention"]}, False),
    ],
)
def test_shared_first_tokens_give_the_chances_of_plain_passes(tmp_path, kind, sizes, is_cached):
    folder = save_language_model(tmp_path / "lm")
    torch.manual_seed(0)
    config = AutoConfig.for_model(kind, **SMALL, **sizes)
    AutoModelForCausalLM.from_config(config).save_pretrained(folder)
    texts = [f"text {i}" + "!" * (i % 3) for i in range(24)]
    pd.DataFrame({"text": texts, "label": WORDS * 4}).to_csv(tmp_path / "t.csv", index=False)
    model = load_model(str(folder))
    prompts = sample_prompts(Text(path=tmp_path / "t.csv"), 4, Flip(), 0.3, prompts=2)
    assert model.can_rewind_cache == is_cached
    lengths = []
    embedding = model.network.get_input_embeddings()
    hook = embedding.register_forward_hook(lambda _, given, out: lengths.append(given[0].numel()))
    chances = predict(model, prompts)
    hook.remove()
    whole = as_text(model, prompts)
    if is_cached:  # each prompt once, and "a", "aa" and "e" for each query
        assert sum(lengths) <= sum(map(len, whole)) + 2 * 4 * 3
    for prompt, text in enumerate(whole):
        for k in range(4):
            query = " -> ".join(text.split(" -> ")[: k + 1]) + " -> "
            expected = [plain_chance(model, query, word) for word in WORDS]
            np.testing.assert_allclose(chances[prompt, k], expected, atol=1e-5)


@pytest.mark.parametrize("kept", [(), ("tokenizer_config.json",)])
def test_a_llama_without_a_tokenizer_is_told_so(tmp_path, kept):
    for path in save_language_model(tmp_path).glob("tokenizer*"):
        if path.name not in kept:
            path.unlink()
    config = AutoConfig.for_model("llama", **SMALL, **HEADS)
    AutoModelForCausalLM.from_config(config).save_pretrained(tmp_path)
    with pytest.raises(UserError, match="has no tokenizer") as refusal:
        load_model(str(tmp_path))
    assert "sentencepiece" not in str(refusal.value)
