"""Does a word's row say, linearly, in what context the word occurs?"""

import numpy as np
from scipy import sparse
from sklearn.linear_model import RidgeClassifier
from sklearn.model_selection import KFold, cross_val_score
from torch import Tensor

from graphsym.errors import InputError
from graphsym.sphere.tables import unit_rows

_CLASSES, _FOLDS = 20, 5


class ContextProbe:
    """Predicts the word that most often comes before a word, from that word's unit row.

    Words whose answer is among the 20 commonest take part. The classifier is scored on words that it
    was not fitted on, so a table that merely tells words apart does no better than `majority`.
    """

    def __init__(self, text: Tensor, vocabulary_size: int) -> None:
        previous, word = text[:-1].numpy(), text[1:].numpy()
        counts = sparse.csr_array((np.ones(len(word)), (word, previous)), shape=(vocabulary_size,) * 2)
        answers = counts.argmax(axis=1).ravel()
        classes = np.argsort(-np.bincount(answers), kind="stable")[:_CLASSES]
        self.words = np.flatnonzero(np.isin(answers, classes))
        self.answers = answers[self.words]
        if len(self.words) < 2 * _FOLDS:
            raise InputError(f"the context probe needs a vocabulary of at least {2 * _FOLDS} words")

    @property
    def majority(self) -> float:
        """The accuracy of always giving the commonest answer."""
        return float(np.bincount(self.answers).max() / len(self.answers))

    def accuracy(self, table: Tensor) -> float:
        rows = unit_rows(table.detach().double()).cpu().numpy()[self.words]
        folds = KFold(_FOLDS, shuffle=True, random_state=0)
        return float(cross_val_score(RidgeClassifier(), rows, self.answers, cv=folds).mean())
