import json
import shutil
import string

import numpy as np
import pytest
import torch
from transformers import AutoModelForCausalLM, AutoTokenizer, BertConfig, BertLMHeadModel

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
from icl_noise.data import Classification, Gaussian, Linear, SignFlip
from icl_noise.predictors.text import Writer
from icl_noise.report.whole_store import draw_store
from icl_noise.runs.main import main as runs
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


def test_numbers_are_written_in_equal_steps(folder):
    writer = Writer(job(*words(folder, "model.preamble=Go on:")).model.spec, 1.0, 2.0, False)
    xs, ys = np.array([[0, -3.1], [1.51, 2.99]]), np.array([-0.1, 7])
    assert writer.write(xs, writer.labels(ys))[0] == "Go on:\n50 00 -> 4\n75 99 -> 9\n"
    np.testing.assert_allclose(writer.values[[0, 4, 9]], [-5.4, -0.6, 5.4])
    assert writer.clipped(ys).tolist() == [False, True]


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
        job(*words(*one)).model.id for one in ([folder], [other], *([folder, c] for c in changes))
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
    (record,) = sweep(tmp_path, *words(folder, *tests, "+study=influence")).jobs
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
        "likeliest answers were no label"
        in (store.figures / plain.id / "error_by_k.txt").read_text()
    )
    runs(["--store", str(tmp_path), "show", record.run_id])
    runs(["--store", str(tmp_path)])
    assert "command: icl-train model=language_model" in capsys.readouterr().out


def test_a_prompt_past_the_context_is_refused(folder):
    with pytest.raises(UserError, match="is 141 tokens long, and tiny lm takes 128"):
        predict(loaded(folder), sample_prompts(Linear(dim=2), 13, prompts=2))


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
