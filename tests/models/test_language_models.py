import json
import shutil
import string

import numpy as np
import pytest
import torch
from safetensors.torch import load_file, save_file
from transformers import (
    AutoConfig,
    AutoModelForCausalLM,
    AutoTokenizer,
    BertConfig,
    BertLMHeadModel,
)
from transformers.utils import logging

from icl_noise import (
    UserError,
    as_text,
    evaluate,
    load_model,
    load_prompts,
    load_results,
    look_inside,
    predict,
    sample_prompts,
)
from icl_noise.cli.runs import main as runs
from icl_noise.data import Classification, Gaussian, Linear, ScaledWeights, SignFlip
from icl_noise.report.whole_store import draw_store
from icl_noise.store.layout import Store
from tests.helpers import grid, job, sweep
from tests.models.made_up import save_language_model

PROMPTS = sample_prompts(Linear(dim=2), 4, Gaussian(), 0.5, prompts=3)
SPACED = [(" ", str(digit)) for digit in range(5)]
"""Makes one token of a space and a low digit, and two of a space and a high one."""


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return save_language_model(tmp_path_factory.mktemp("models") / "tiny lm")


def words(folder, *more):
    return "model=language_model", f"model.name='{folder}'", "model.x_digits=2", *more


def loaded(folder, *more):
    return job(*words(folder, *more)).model.load()


def chances(folder, text, words):
    """The chance of each single-token word after `text`, among those words."""
    tokenizer, network = (
        AutoTokenizer.from_pretrained(folder),
        AutoModelForCausalLM.from_pretrained(folder),
    )
    logits = network(torch.tensor([tokenizer.encode(text)])).logits[0, -1].detach()
    return logits[tokenizer.convert_tokens_to_ids(list(words))].double().softmax(0).numpy()


def test_loading_leaves_the_callers_progress_bars_on(folder):
    logging.enable_progress_bar()
    job(*words(shutil.copytree(folder, folder.with_name("unread")))).model.load()
    assert logging.is_progress_bar_enabled()


def test_numbers_are_written_in_equal_steps(folder):
    cell = sample_prompts(ScaledWeights(dim=2, by=2**0.5), 3, prompts=2).cell  # labels of size 2
    reader = loaded(folder, "model.preamble=Go on:").for_cell(cell)
    xs, ys = np.array([[[0, -3.1], [1.51, 2.99], [0, 0]]]), np.array([[-0.1, 7, 0]])
    assert reader.write_texts(xs, ys) == ["Go on:\n50 00 -> 4\n75 99 -> 9\n50 50 -> "]
    np.testing.assert_allclose(reader.encoder.values[[0, 4, 9]], [-5.4, -0.6, 5.4])
    assert reader.answer(xs, ys)["clipped"].tolist() == [[0, 0, 0.5]]


def test_one_pass_gives_what_a_pass_for_each_k_would(folder):
    model, calls = loaded(folder), []
    model.network.register_forward_hook(lambda *_: calls.append(1))
    found, values = predict(model, PROMPTS), (np.arange(10) - 4.5) * 0.6 * 2**0.5
    assert len(calls) == 1
    lines = as_text(model, PROMPTS)[1].split("\n")
    for k in range(4):
        text = "\n".join(lines[: k + 1])[: None if k == 3 else -1]
        assert found[1, k] == pytest.approx(chances(folder, text, "0123456789") @ values, abs=1e-5)


def test_a_second_digit_is_asked_for_after_the_likeliest_first(folder):
    model = loaded(folder, "model.y_digits=2")
    text, digits = as_text(model, PROMPTS)[0], np.arange(10)
    first = chances(folder, text, "0123456789")
    second = chances(folder, text + str(first.argmax()), "0123456789")
    level = first @ (10 * digits + 4.5) + first.max() * (second @ digits - 4.5)
    assert predict(model, PROMPTS)[0, -1] == pytest.approx((level - 49.5) * 0.06 * 2**0.5, abs=1e-5)


def test_a_class_is_predicted_by_its_chance(folder):
    model = loaded(folder, "model.classes=[n,y]")
    prompts = sample_prompts(Classification(dim=1), 4, SignFlip(), 0.2, prompts=2)
    expected = chances(folder, as_text(model, prompts)[0], "ny") @ [-1, 1]
    assert predict(model, prompts)[0, -1] == pytest.approx(expected, abs=1e-5)


@pytest.mark.parametrize(
    "classes",
    [("👎", "👍"), ("é", "否定"), ("no", "not at all"), ("10", "1"), ("a ", "a"), ("", "x\ny")],
)
def test_a_class_is_any_text_and_is_read_where_the_two_differ(tmp_path, classes):
    folder = save_language_model(tmp_path, in_bytes=True)
    model = loaded(folder, f"model.classes=['{classes[0]}','{classes[1]}']")
    prompts = sample_prompts(Classification(dim=1), 4, SignFlip(), 0.2, prompts=2)
    tokenizer, text = AutoTokenizer.from_pretrained(folder), as_text(model, prompts)[0]
    assert text.endswith(" -> ")
    pairs = list(zip(*(tokenizer.encode(f"{text}{word}\n") for word in classes), strict=False))
    fork = next(i for i, (no, yes) in enumerate(pairs) if no != yes)
    network = AutoModelForCausalLM.from_pretrained(folder)
    logits = network(torch.tensor([[token for token, _ in pairs[:fork]]])).logits[0, -1].detach()
    expected = logits[list(pairs[fork])].softmax(0).numpy() @ [-1, 1]
    assert predict(model, prompts)[0, -1] == pytest.approx(expected, abs=1e-5)


class OnADevice(torch.Tensor):
    """Stands in for a tensor on MPS."""

    @classmethod
    def __torch_function__(cls, function, types, args=(), kwargs=None):
        name = function.__name__
        assert name not in ("double", "numpy", "__array__"), name
        if name == "__getitem__":
            parts = args[1] if isinstance(args[1], tuple) else (args[1],)
            assert not any(isinstance(part, np.ndarray) for part in parts)
        result = super().__torch_function__(function, types, args, kwargs)
        return result.as_subclass(torch.Tensor) if name == "cpu" else result


def test_it_needs_no_float64_on_its_device(folder):
    model = loaded(folder, "model.y_digits=2")
    expected = predict(model, PROMPTS), look_inside(model, PROMPTS).predictions
    model.network.get_input_embeddings().register_forward_hook(
        lambda layer, tokens, embedded: embedded.as_subclass(OnADevice)
    )
    found = predict(model, PROMPTS), look_inside(model, PROMPTS).predictions
    np.testing.assert_equal(found, expected)


@pytest.mark.parametrize("merges", [(), SPACED])
def test_no_label_leaks_into_its_own_prediction(tmp_path, merges):
    reader = loaded(save_language_model(tmp_path, merges)).for_cell(PROMPTS.cell)
    low, high = (
        reader.predict(PROMPTS.xs, np.where(np.arange(4) >= 2, y, PROMPTS.seen)) for y in (-9, 9)
    )
    np.testing.assert_allclose(low[:, :3], high[:, :3], atol=1e-5)
    assert (np.abs(low - high)[:, 3] > 1e-4).all()


def test_its_inside_ends_in_its_prediction(folder):
    inside = look_inside(model := loaded(folder), PROMPTS)
    np.testing.assert_allclose(inside.predictions[:, -1], predict(model, PROMPTS), atol=1e-5)
    assert inside.attention.shape == (3, 2, 2, 42, 42)
    assert np.flatnonzero(inside.label_in[0] >= 0).tolist() == [9, 20, 31]


def test_its_id_covers_its_files_and_its_text_but_not_its_place(folder, tmp_path):
    moved = shutil.copytree(folder, tmp_path / "elsewhere" / folder.name)
    other = save_language_model(tmp_path / folder.name, seed=1)
    changes = ("model.template='{x}: {y}'", "model.y_digits=2", "model.x_digits=1", "model.span=2")
    ids = [
        job(*words(*given)).model.id
        for given in ([folder], [other], *([folder, c] for c in changes))
    ]
    assert len(set(ids)) == 6
    assert job(*words(moved)).model.id == ids[0]


def test_it_is_a_subject_like_any_other(folder, tmp_path, caplog, capsys, unrendered):
    caplog.set_level("INFO")
    tests = (
        "task.dim=1",
        "eval.points=5",
        "eval.prompts=20",
        "sigma_test=[0,2]",
        "baseline=[ridge]",
    )
    (record,) = sweep(tmp_path, *words(folder, *tests, "measurements=influence")).jobs
    assert "its first prompt starts" in caplog.text
    rows = load_results(tmp_path).query("run_id.notna() and sigma_test == 2")
    assert set(rows.predictor) == {"tiny lm"}
    prompts = load_prompts(record.cell_ids[1], tmp_path)
    first_lines = [text[:6] for text in as_text(loaded(folder), prompts)]
    likeliest = [chances(folder, line, string.printable).argmax() for line in first_lines]
    assert 0 < rows.no_number.iloc[0] == pytest.approx(np.mean(np.array(likeliest) > 9))
    assert rows.clipped.iloc[-1] == pytest.approx(np.mean(np.abs(prompts.seen[:, :-1]) > 3))
    again = evaluate(load_model(record.run_id, tmp_path), prompts)
    np.testing.assert_allclose(again.error, rows.error, rtol=1e-4)

    plain = sweep(tmp_path, *words(folder, *tests))
    draw_store(store := Store.open(tmp_path))
    assert (
        "likeliest answers were not a label"
        in (store.figures / plain.id / "error_by_k.txt").read_text()
    )
    runs(["--store", str(tmp_path), "show", record.run_id])
    runs(["--store", str(tmp_path)])
    assert "command: icl-train model=language_model" in capsys.readouterr().out


def test_a_prompt_past_the_context_is_refused(folder):
    with pytest.raises(UserError, match="is 141 tokens long, and tiny lm takes 128"):
        predict(loaded(folder), sample_prompts(Linear(dim=2), 13, prompts=2))


@pytest.mark.parametrize(
    ("kind", "sizes"),
    [
        ("mpt", {"max_seq_len": 30}),
        ("roberta", {"max_position_embeddings": 32, "is_decoder": True, "intermediate_size": 8}),
    ],
)
def test_a_context_under_another_name_is_respected(folder, tmp_path, kind, sizes):
    small = {"hidden_size": 8, "num_hidden_layers": 1, "num_attention_heads": 1, "vocab_size": 100}
    network = AutoModelForCausalLM.from_config(AutoConfig.for_model(kind, **small, **sizes))
    network.save_pretrained(copy := shutil.copytree(folder, tmp_path / "copy"))
    predict(model := loaded(copy), sample_prompts(Linear(dim=2), 2, prompts=2))
    with pytest.raises(UserError, match="is 31 tokens long, and copy takes 30"):
        predict(model, sample_prompts(Linear(dim=2), 3, prompts=2))


def configure(folder, **values):
    path = folder / "config.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | values))


def add_weight(folder, name):
    path = folder / "model.safetensors"
    save_file(load_file(path) | {name: torch.ones(2, 16)}, path, {"format": "pt"})


POINTER = f"version https://git-lfs.github.com/spec/v1\noid sha256:{'0' * 64}\nsize 9\n"


@pytest.mark.parametrize(
    ("spoil", "why"),
    [
        (lambda f: (f / "adapter_config.json").write_text("{}"), r"adapter \(adapter_config.json"),
        (lambda f: (f / "adapter_model.bin").touch(), r"adapter \(adapter_model.bin"),
        (lambda f: add_weight(f, "transformer.h.0.attn.c_attn.lora_A"), "adapter.*c_attn.lora_A"),
        (lambda f: [path.unlink() for path in f.glob("tokenizer*")], "has no tokenizer"),
        (lambda f: (f / "tokenizer.json").unlink(), "has no tokenizer"),
        (lambda f: (f / "tokenizer.json").write_text("{"), "tokenizer.json is missing or cannot"),
        (lambda f: (f / "tokenizer.json").write_text(POINTER), "tokenizer.json is a Git LFS"),
        (lambda f: (f / "model.safetensors").write_text(POINTER), "safetensors is a Git LFS"),
        (lambda f: (f / "model.safetensors").write_text("cut"), "cannot read .*model.safetensors"),
        (lambda f: (f / "config.json").unlink(), "has no config.json"),
        (lambda f: configure(f, n_positions=64), "wpe.weight does not have the shape"),
        (lambda f: configure(f, quantization_config={"quant_method": "mxfp4"}), "quantised"),
        (lambda f: configure(f, quantization_config={"quant_method": "new"}), "quantised"),
    ],
)
def test_what_is_wrong_with_a_folder_is_named(folder, tmp_path, spoil, why):
    spoil(copy := shutil.copytree(folder, tmp_path / "copy"))
    with pytest.raises(UserError, match=why):
        loaded(copy)


def test_its_config_cannot_choose_a_kernel(folder, tmp_path):
    sizes = {"hidden_size": 8, "num_hidden_layers": 1, "intermediate_size": 8, "vocab_size": 100}
    heads = {"num_attention_heads": 1, "num_key_value_heads": 1}
    network = AutoModelForCausalLM.from_config(AutoConfig.for_model("mixtral", **sizes, **heads))
    network.save_pretrained(copy := shutil.copytree(folder, tmp_path / "copy"))
    configure(copy, experts_implementation="batched_mm", attn_implementation="sdpa")
    config = loaded(copy).network.config
    assert config._experts_implementation == config._attn_implementation == "eager"


def test_a_label_that_merges_with_an_input_is_refused(tmp_path):
    merges = [(a, b) for a in "456" for b in "456"]
    model = loaded(
        save_language_model(tmp_path, merges), "model.template='{x}{y}'", "model.x_digits=1"
    )
    with pytest.raises(UserError, match="tokenizer"):
        predict(model, sample_prompts(Linear(dim=1), 8, prompts=8))


def test_code_in_its_files_never_runs(folder, tmp_path):
    copy, mark = shutil.copytree(folder, tmp_path / "copy"), tmp_path / "ran"
    (copy / "own.py").write_text(f"open({str(mark)!r}, 'w')")
    names = {"AutoConfig": "own.Config", "AutoModelForCausalLM": "own.Model"}
    (copy / "config.json").write_text(json.dumps({"model_type": "own", "auto_map": names}))
    with pytest.raises(UserError, match="downloaded code is never run"):
        loaded(copy)
    assert not mark.exists()
    (copy / "model.safetensors").rename(copy / "pytorch_model.bin")
    with pytest.raises(UserError, match="pickles are not loaded"):
        grid(*words(copy))


def test_a_model_that_reads_ahead_is_refused(folder, tmp_path):
    copy = shutil.copytree(folder, tmp_path / "copy")
    sizes = {"hidden_size": 8, "num_hidden_layers": 1, "num_attention_heads": 1, "vocab_size": 100}
    torch.manual_seed(0)
    BertLMHeadModel(
        BertConfig(intermediate_size=8, initializer_range=1.0, **sizes)
    ).save_pretrained(copy)
    with pytest.raises(UserError, match="is not causal"):
        loaded(copy)


@pytest.mark.parametrize(
    ("word", "why"),
    [
        ("sigma_train=1", "no job of this command trains a model; did you mean sigma_test"),
        ("model.template='{y} {x}'", "model.template=.*should hold"),
        ("model.revision=main", "not for a folder"),
        ("test_noise=worst_case", "needs a gradient"),
        ("train.init_from=pretrained", "trains"),
    ],
)
def test_what_it_cannot_do_is_refused(folder, word, why):
    with pytest.raises(UserError, match=why):
        grid(*words(folder, word))


@pytest.mark.hub
def test_a_real_one_learns_from_its_prompt_and_is_hurt_by_flips():
    model = job("model=smollm2_135m").model.load()
    assert len(model.spec.revision) == 40
    clean, flipped = (
        evaluate(model, sample_prompts(Classification(dim=1), 25, SignFlip(), chance, prompts=16))
        for chance in (0, 0.5)
    )
    assert clean.accuracy[13:].mean() > 0.65 > flipped.accuracy[13:].mean()
    assert clean.no_number[13:].max() == 0
