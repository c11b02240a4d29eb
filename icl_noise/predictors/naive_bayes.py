"""Naive Bayes, the baseline for a text file."""

from typing import ClassVar

import numpy as np

from icl_noise.data import Text
from icl_noise.data.streams import Array
from icl_noise.predictors.base import FittedAtEachK, LabelAwareBaseline
from icl_noise.specs import EvalSpec


class NaiveBayes(LabelAwareBaseline, FittedAtEachK):
    """Scikit-learn's multinomial naive Bayes, on the words and punctuation marks of the texts.

    A class's prior is its share among the demonstrations, with add-one smoothing.
    """

    name: ClassVar[str] = "naive_bayes"
    gives_chances: ClassVar[bool] = True

    def why_left_out(self, cell: EvalSpec) -> str | None:
        return None if isinstance(cell.task, Text) else "it is for task=text"

    def first_guess(self, prompts: int) -> Array:
        return np.full((prompts, self._classes), 1 / self._classes)

    def fit_and_predict(self, xs: Array, ys: Array, queries: Array) -> Array:
        from sklearn.feature_extraction.text import CountVectorizer
        from sklearn.naive_bayes import MultinomialNB

        priors, chances = (1 + self.one_hot(ys).sum(axis=1)) / (self._classes + ys.shape[1]), []
        for texts, labels, query, prior in zip(xs[..., 0], ys, queries, priors, strict=True):
            words = CountVectorizer(token_pattern=r"\w+|[^\w ]")
            model = MultinomialNB(class_prior=prior)
            model.partial_fit(words.fit_transform(texts), labels, np.arange(self._classes))
            chances.append(model.predict_proba(words.transform(query))[0])
        return np.array(chances)
