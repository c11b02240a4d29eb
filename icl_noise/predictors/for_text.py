"""The baselines for a text file. Each gives a chance for every class."""

from typing import ClassVar

import numpy as np

from icl_noise.data import Text
from icl_noise.data.streams import Array
from icl_noise.predictors.base import PREDICTION, Answers, FittedAtEachK, Oracle
from icl_noise.specs import EvalSpec


class ForText(Oracle):
    """Of its cell it uses the number of classes alone."""

    def why_left_out(self, cell: EvalSpec) -> str | None:
        return None if isinstance(cell.task, Text) else "it is for task=text"

    def shares(self, ys: Array) -> Array:
        """At each k, of each class among the labels so far, with one more label of every class."""
        shown = np.eye(self.cell.task.prediction_shape[0])[ys.astype(int)]
        counts = 1 + shown.cumsum(axis=1) - shown
        return np.asarray(counts / counts.sum(axis=-1, keepdims=True))


class Majority(ForText):
    """Its likeliest class is the commonest among the demonstrations."""

    def predict(self, xs: Array, ys: Array) -> Array:
        return self.shares(ys)


class NaiveBayes(ForText, FittedAtEachK):
    """Scikit-learn's multinomial one, on the demonstrations' words and punctuation marks."""

    name: ClassVar[str] = "naive_bayes"

    def answer_last(self, xs: Array, ys: Array) -> Answers:
        return (
            super().answer_last(xs, ys) if xs.shape[1] > 1 else {PREDICTION: self.shares(ys)[:, 0]}
        )

    def fit_and_predict(self, xs: Array, ys: Array, queries: Array) -> Array:
        from sklearn.feature_extraction.text import CountVectorizer
        from sklearn.naive_bayes import MultinomialNB

        priors, chances = self.shares(np.pad(ys, ((0, 0), (0, 1))))[:, -1], []
        for texts, labels, query, prior in zip(xs[..., 0], ys, queries, priors, strict=True):
            words, model = (
                CountVectorizer(token_pattern=r"\w+|[^\w ]"),
                MultinomialNB(class_prior=prior),
            )
            model.partial_fit(words.fit_transform(texts), labels, self.cell.task.class_labels)
            chances.append(model.predict_proba(words.transform(query))[0])
        return np.array(chances)
