"""Latent Dirichlet allocation (LDA) topics.

`.ci/check-wheel` also runs this file alone on Python 3.13, where both gensim and scikit-learn can be installed.
"""

import sys

import numpy as np
import polars as pl
import pytest
from scipy import sparse
from sklearn.decomposition import LatentDirichletAllocation

from geoassets.features.topics import (
    count_words,
    fit_lda_with_gensim,
    fit_lda_with_scikit_learn,
    fit_topics,
    infer_topic_mixtures,
)

TOPIC_WORDS = [["城", "замок", "castle", "tower"], ["sea", "boats", "قارب", "quay"]]
requires_gensim = pytest.mark.skipif(sys.version_info >= (3, 14), reason="gensim has no build for Python 3.14")


@pytest.fixture
def visit_contexts():
    rng = np.random.default_rng(0)
    rows = [
        (f"u{user}", f"p{user % 4}", rng.choice(TOPIC_WORDS[user % 2], 3, replace=False).tolist()) for user in range(80)
    ]
    return pl.DataFrame(rows, ["user_id", "poi_id", "tags"], orient="row")


@pytest.mark.parametrize(
    "fit_lda", [fit_lda_with_scikit_learn, pytest.param(fit_lda_with_gensim, marks=requires_gensim)]
)
def test_each_library_recovers_the_generating_topics(fit_lda):
    rng = np.random.default_rng(0)
    expected = np.kron(np.eye(3), np.arange(1, 11) / 55)
    mixtures = rng.dirichlet([0.1] * 3, 1500)
    documents = sparse.csr_matrix(rng.multinomial(30, mixtures @ expected).astype(float))
    actual = fit_lda(documents, 3, seed=0)
    assert actual[actual.argmax(axis=1).argsort()] == pytest.approx(expected, abs=0.015)


def test_fit_topics_recovers_topic_words_in_any_script(visit_contexts):
    top_words = fit_topics(visit_contexts, 2).filter(pl.col("rank") <= 4).group_by("topic").agg(pl.col("word").sort())
    assert sorted(top_words["word"].to_list()) == sorted(map(sorted, TOPIC_WORDS))


def infer_with_gensim(topic_word_weights, documents):
    from gensim.matutils import Sparse2Corpus
    from gensim.models import LdaModel

    model = LdaModel(
        num_topics=len(topic_word_weights),
        id2word={index: index for index in range(topic_word_weights.shape[1])},
        random_state=0,
    )
    model.expElogbeta = topic_word_weights
    mixtures, _ = model.inference(list(Sparse2Corpus(documents, documents_columns=False)))
    return mixtures / mixtures.sum(axis=1, keepdims=True)


def infer_with_scikit_learn(topic_word_weights, documents):
    model = LatentDirichletAllocation(len(topic_word_weights), max_iter=1, random_state=0).fit(documents)
    model.exp_dirichlet_component_ = topic_word_weights.astype(float)
    return model.transform(documents)


@pytest.mark.parametrize(
    "infer_mixtures", [infer_with_scikit_learn, pytest.param(infer_with_gensim, marks=requires_gensim)]
)
def test_inference_matches_each_library(visit_contexts, infer_mixtures):
    topics, user_ids = fit_topics(visit_contexts, 2), visit_contexts["user_id"]
    topic_word_weights = topics.sort("topic", "word")["weight"].to_numpy().reshape(2, -1)
    expected = infer_mixtures(
        topic_word_weights, count_words(visit_contexts, "user_id", user_ids, topics["word"].unique().sort())
    )
    assert infer_topic_mixtures(topics, visit_contexts, "user_id", user_ids) == pytest.approx(expected, abs=0.01)
