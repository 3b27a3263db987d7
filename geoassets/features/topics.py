"""Topics of the tags, by latent Dirichlet allocation (LDA).

A word is a tag, and a document is all the tags of a user or of a place, each counted once per visit.
"""

import logging
import re
import sys

import numpy as np
import polars as pl
from scipy import sparse
from scipy.special import digamma

from geoassets.common.encoding import encode_strings, find_string_indices
from geoassets.privacy.counts import MIN_USER_COUNT
from geoassets.schemas.features import Topics

_MAX_VOCABULARY_SIZE = 3000
_MAX_TRAINING_DOCUMENTS = 3000
_PASSES = 6
_DOCUMENT_BATCH_SIZE = 500
_INFERENCE_STEP_COUNT = 30


def build_vocabulary(contexts: pl.DataFrame) -> pl.Series:
    """Return the sorted tags of `contexts` on which topics are trained; empty if fewer than two qualify."""
    occurrences = contexts.select("user_id", "poi_id", word="tags").explode("word")
    # Drop tags of a single user, which are personal, and tags used at over 60% of places, such as the city's name.
    words = (
        occurrences.group_by("word")
        .agg(users=pl.col("user_id").n_unique(), places=pl.col("poi_id").n_unique())
        .filter(pl.col("users") >= 2, pl.col("places") <= max(5, 0.6 * occurrences["poi_id"].n_unique()))
        .sort("users", "word", descending=[True, False])
        .head(_MAX_VOCABULARY_SIZE)["word"]
        .sort()
    )
    return words if len(words) >= 2 else words.clear()


def fit_lda_with_gensim(documents: sparse.csr_matrix, topic_count: int, seed: int) -> np.ndarray:
    """Return word probabilities of shape (topics, words), from `documents` of word counts, by online LDA."""
    logging.getLogger("gensim").setLevel(logging.ERROR)  # Suppress its warnings about the number of passes.
    from gensim.matutils import Sparse2Corpus
    from gensim.models import LdaModel

    model = LdaModel(
        list(Sparse2Corpus(documents, documents_columns=False)),
        num_topics=topic_count,
        id2word={index: str(index) for index in range(documents.shape[1])},
        passes=_PASSES,
        chunksize=_DOCUMENT_BATCH_SIZE,
        iterations=_INFERENCE_STEP_COUNT,
        eval_every=None,
        random_state=seed,
    )
    return model.get_topics()


def fit_lda_with_scikit_learn(documents: sparse.csr_matrix, topic_count: int, seed: int) -> np.ndarray:
    """Return the same as `fit_lda_with_gensim`, with gensim's priors and learning rate."""
    from sklearn.decomposition import LatentDirichletAllocation

    model = LatentDirichletAllocation(
        topic_count,
        learning_method="online",
        learning_decay=0.5,
        learning_offset=1,
        max_iter=_PASSES,
        batch_size=_DOCUMENT_BATCH_SIZE,
        max_doc_update_iter=_INFERENCE_STEP_COUNT,
        random_state=seed,
    ).fit(documents)
    return (model.components_ / model.components_.sum(axis=1, keepdims=True)).astype(np.float32)


# gensim has no build for Python 3.14.
_FIT_LDA = fit_lda_with_scikit_learn if sys.version_info >= (3, 14) else fit_lda_with_gensim


def fit_topics(contexts: pl.DataFrame, topic_count: int, seed: int = 0) -> pl.DataFrame:
    """Return the `topics` table with `topic_count` topics, from `visit_contexts`; empty without a vocabulary."""
    words = build_vocabulary(contexts)
    if words.is_empty():
        return Topics.create_empty_frame()
    tagged_visits = contexts.filter(pl.col("tags").list.len() > 0)
    documents = sparse.vstack(
        [
            count_words(tagged_visits, id_column, encode_strings(tagged_visits[id_column])[1], words)
            for id_column in ("user_id", "poi_id")
        ]
    )
    order = np.random.default_rng(seed).permutation(np.flatnonzero(documents.getnnz(axis=1)))
    word_probabilities = _FIT_LDA(documents.tocsr()[order[:_MAX_TRAINING_DOCUMENTS]], topic_count, seed)
    return (
        pl.DataFrame(
            {
                "topic": np.repeat(np.arange(1, topic_count + 1), len(words)),
                "word": pl.concat([words] * topic_count),
                "weight": word_probabilities.ravel(),
            }
        )
        .sort("topic", "weight", "word", descending=[False, True, False])
        .with_columns(rank=pl.int_range(1, pl.len() + 1).over("topic"))
    )


def count_words(contexts: pl.DataFrame, id_column: str, ids: pl.Series, words: pl.Series) -> sparse.csr_matrix:
    """Return the (ids, words) document-term matrix of the tags in `contexts`, grouped by `id_column`."""
    occurrences = contexts.select("tags", row=pl.Series(find_string_indices(contexts[id_column], ids))).explode("tags")
    rows, columns = occurrences["row"].to_numpy(), find_string_indices(occurrences["tags"], words)
    is_in_vocabulary = columns >= 0
    return sparse.csr_matrix(
        (np.ones(is_in_vocabulary.sum()), (rows[is_in_vocabulary], columns[is_in_vocabulary])),
        shape=(len(ids), len(words)),
    )


def infer_topic_mixtures(topics: pl.DataFrame, contexts: pl.DataFrame, id_column: str, ids: pl.Series) -> np.ndarray:
    """Return the (ids, topics) topic mixtures of the documents; zero for one with no word in the vocabulary.

    This vectorises LDA's variational updates over all documents, which gensim and scikit-learn loop over in Python.
    """
    if topics.is_empty():
        return np.zeros((len(ids), 0))
    words = topics["word"].unique().sort()
    word_probabilities = topics.sort("word", "topic")["weight"].to_numpy().reshape(len(words), -1)
    counts = count_words(contexts, id_column, ids, words)
    prior = 1 / word_probabilities.shape[1]
    distinct_word_counts = counts.getnnz(axis=1)
    entry_weights = word_probabilities[counts.indices]
    mixture = np.ones((len(ids), word_probabilities.shape[1]))
    for _ in range(_INFERENCE_STEP_COUNT):
        exp_digamma = np.exp(digamma(mixture)).astype(np.float32)
        likelihood = np.einsum("ij,ij->i", np.repeat(exp_digamma, distinct_word_counts, axis=0), entry_weights) + 1e-30
        scaled_counts = sparse.csr_matrix((counts.data / likelihood, counts.indices, counts.indptr), shape=counts.shape)
        mixture = prior + exp_digamma * (scaled_counts @ word_probabilities)
    return mixture / mixture.sum(axis=1, keepdims=True) * (distinct_word_counts > 0)[:, None]


def format_top_words(topics: pl.DataFrame, contexts: pl.DataFrame) -> dict[str, str]:
    """Return display metadata that lists each topic's top words among those with at least `MIN_USER_COUNT` users."""
    occurrences = contexts.select("user_id", word="tags").explode("word").unique()
    public_words = topics.join(
        occurrences.filter(pl.len().over("word") >= MIN_USER_COUNT), on="word", how="semi", maintain_order="left"
    )
    top_words = public_words.group_by("topic", maintain_order=True).agg(pl.col("word").head(8))
    lines = [
        f"{topic}. " + ", ".join(re.sub(r"([^\w ])", r"\\\1", word) for word in words)
        for topic, words in top_words.rows()
    ]
    return {"top words": "\n".join(lines)} if lines else {}
