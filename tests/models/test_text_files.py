"""Labelled texts, read by a tiny language model and by the baselines."""

import numpy as np
import pandas as pd
import pytest
import torch
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.naive_bayes import MultinomialNB
from transformers import AutoTokenizer

from icl_noise import UserError, as_text, evaluate, load_results, predict, sample_prompts
from icl_noise.config.command import Command
from icl_noise.data import Flip, Gaussian, Positional, Text
from icl_noise.predictors import Baseline, Majority, NaiveBayes
from icl_noise.store.batches import BatchReader
from icl_noise.store.layout import Store
from icl_noise.sweep.launch import check_command
from tests.helpers import QUIET, job, sweep
from tests.models.made_up import save_language_model

CLASSES = ("bad", "good", "so so")
CHAT = "{% for m in messages %}<s>{{ m.role }}:{{ m.content }}</s>{% endfor %}"


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = save_language_model(tmp_path_factory.mktemp("models") / "lm", positions=256)
    tokenizer = AutoTokenizer.from_pretrained(folder)
    tokenizer.add_special_tokens({"eos_token": "</s>"})
    tokenizer.chat_template = CHAT
    tokenizer.save_pretrained(folder)
    return folder


def saved(folder, texts, labels, **options):
    pd.DataFrame({"Text": texts, "Label": labels}).to_csv(path := folder / "mine.csv", index=False)
    return Text(path=path, **options)


@pytest.fixture(scope="module")
def task(tmp_path_factory):
    texts = [f"w{i % 3} w{i % 7} {i}" for i in range(60)]
    return saved(tmp_path_factory.mktemp("data"), texts, [f" {name}" for name in CLASSES] * 20)


def words(folder, task, *more):
    model = "model=language_model", f"model.name='{folder}'"
    return *model, "task=text", f"task.path='{task.path}'", "eval.points=4", *more


def loaded(*given):
    return job(*words(*given)).model.load()


def chances(model, text, options):
    logits = model.network(torch.tensor([model.tokenizer.encode(text)])).logits[0, -1].detach()
    return logits[model.tokenizer.convert_tokens_to_ids(list(options))].double().softmax(0).numpy()


@pytest.mark.parametrize(("to", "shares"), [("any", [0.7, 0.15, 0.15]), ("next", [0.7, 0.3, 0])])
def test_sigma_is_the_chance_of_another_class(task, to, shares):
    weak, prompts = (sample_prompts(task, 20, Flip(to=to), s, prompts=256) for s in (0.1, 0.3))
    steps = ((prompts.seen - prompts.clean) % 3).astype(int)
    np.testing.assert_allclose(np.bincount(steps.flat, minlength=3) / steps.size, shares, atol=0.02)
    np.testing.assert_array_equal(weak.seen[weak.corrupted], prompts.seen[weak.corrupted])
    last = sample_prompts(
        task, 5, Positional(count=1, where="last", kind=Flip(to=to)), 1, prompts=64
    )
    assert (set(last.seen.flat), last.corrupted[:, 3].all()) == ({0, 1, 2}, True)
    with pytest.raises(UserError, match="as noise=flip does"):
        sample_prompts(task, 5, Gaussian(), 0.1)


def test_one_pass_gives_every_k_and_the_measures_follow(folder, task):
    model, calls = loaded(folder, task), []
    prompts = sample_prompts(task, 4, Flip(), 0.5, prompts=3)
    model.network.register_forward_hook(lambda *_: calls.append(1))
    found = predict(model, prompts)
    assert len(calls) == 1
    text = ""
    for k, (row, label) in enumerate(zip(prompts.xs[1, :, 0], prompts.seen[1], strict=True)):
        text += f"{task.data.inputs[int(row), 0]} -> "
        np.testing.assert_allclose(found[1, k], chances(model, text, "bgs"), atol=1e-5)
        text += f"{CLASSES[int(label)]}\n"
    truth, scores = np.eye(3)[prompts.clean.astype(int)], evaluate(model, prompts)
    np.testing.assert_allclose(scores.accuracy, (found.argmax(-1) == prompts.clean).mean(0))
    np.testing.assert_allclose(scores.log_loss, -np.log((found * truth).sum(-1)).mean(0), 1e-5)
    np.testing.assert_allclose(scores.error, 1.5 * ((found - truth) ** 2).sum(-1).mean(0), 1e-5)


def test_words_that_begin_alike_are_followed_to_where_they_part(folder, task):
    model, prompts = (
        loaded(folder, task, "model.words=[aa,b,ac]"),
        sample_prompts(task, 4, prompts=2),
    )
    text = as_text(model, prompts)[0]
    (a, b), (aa, ac) = chances(model, text, "ab"), chances(model, f"{text}a", "ac")
    np.testing.assert_allclose(predict(model, prompts)[0, -1], [a * aa, b, a * ac], atol=1e-5)


@pytest.mark.parametrize(
    ("chat", "start", "between"),
    [
        ("false", "Sort:\n", " -> {}\n"),
        ("true", "<s>user:Sort:\n", " -></s><s>assistant:{}</s><s>user:"),
    ],
)
def test_a_cell_stays_text_in_a_template_and_in_a_chat(folder, tmp_path, chat, start, between):
    task = saved(tmp_path, ["{y} {{x}}\n\\1 </s>"] * 8, ["no", "=1"] * 4, repeats="keep")
    options = "model.words=meaningless", "model.preamble='Sort:'", f"model.chat={chat}"
    options += ("task.repeats=keep",)
    prompts = sample_prompts(task, 2, prompts=2)
    cell, word = "{y} {{x}} \\1 < /s>", "JK"[int(prompts.seen[0, 0])]
    expected = start + cell + between.format(word) + cell + between.partition("{}")[0]
    assert as_text(loaded(folder, task, *options), prompts)[0] == expected


def test_the_baselines_learn_from_the_demonstrations_alone(task):
    prompts = sample_prompts(task, 13, Flip(), 0.2, prompts=4)
    texts, labels = task.features(prompts.xs)[2, :, 0], prompts.seen[2, :12]
    prior = (np.bincount(labels.astype(int)) + 1) / 15
    counts = CountVectorizer(token_pattern=r"\w+").fit(texts[:12]).transform(texts)
    expected = MultinomialNB(class_prior=prior).fit(counts[:12], labels).predict_proba(counts[12])
    np.testing.assert_allclose(predict(Majority(), prompts)[2, 12], prior)
    np.testing.assert_allclose(predict(NaiveBayes(ks=12), prompts)[2, 12:], expected)
    for baseline in (Majority(), NaiveBayes(ks=0)):
        first = evaluate(baseline, prompts).iloc[0]
        np.testing.assert_allclose(
            first[["error", "accuracy", "log_loss"]], [1, 1 / 3, np.log(3)], 1e-6
        )


class Peeks(Baseline):
    def predict(self, xs, ys):
        return np.eye(3)[ys.astype(int)]


def test_a_users_baseline_may_not_read_its_querys_class(task):
    with pytest.raises(UserError, match="not causal"):
        evaluate(Peeks(), sample_prompts(task, 4, prompts=4))


@pytest.mark.parametrize(
    ("labels", "why"),
    [(["a"] * 21, "has 1: 'a'"), (range(21), "has 21"), (["a", "A.", "b"] * 7, "ways: 'A.', 'a'")],
)
def test_unclear_classes_are_refused(tmp_path, labels, why):
    with pytest.raises(ValueError, match=why):
        saved(tmp_path, ["t"] * 21, labels)


@pytest.mark.parametrize(
    ("more", "why"),
    [
        ("eval.points=30", "tokens long, and lm takes 256"),
        ("model.words=[a,b]", r"a different word for each of \['bad', 'good', 'so so'\]"),
        ("baseline=[ridge]", "is for numbers"),
    ],
)
def test_a_sweep_is_refused_before_its_first_job(folder, task, tmp_path, more, why):
    with pytest.raises(UserError, match=why):
        check_command(Command.parse([*words(folder, task, more), *QUIET, f"store='{tmp_path}'"]))


def test_a_sweep_stores_measures_by_fold_and_no_text(folder, task, tmp_path):
    more = "model.words=own,meaningless", "eval.prompts=4", "threshold.criteria=[comparable]"
    record = sweep(tmp_path, *words(folder, task, *more, "threshold.low=0.5"))
    assert not record.missing(Store(tmp_path))
    assert record.jobs[0].cell_ids == record.jobs[1].cell_ids
    results = load_results(tmp_path).query("sigma_test == 0.4 and k == 3")
    assert sorted(results.predictor) == ["lm", "lm", "majority", "naive_bayes"]
    for row in results.dropna(subset="run_id").itertuples():
        means = BatchReader()(Store(tmp_path).run(row.run_id), row.cell_id, "log_loss")
        assert means[:, 3].mean() == pytest.approx(row.log_loss, rel=1e-4)
    for file in tmp_path.rglob("*.json"):
        assert not any(word in file.read_text() for word in ("mine.csv", "so so", "w1 w"))
