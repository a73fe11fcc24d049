"""A .keras file holds an adapted vocabulary as lines of text."""

import zipfile

import keras
import numpy as np
import pytest
import tf_keras
from harness import Refused, assert_same, convert
from keras_models import check, expected, functional


def lookup(words, library=keras, **options):
    """A model whose vocabulary has the words in this order, and an input with all of them."""
    layer = library.layers.StringLookup(**options)
    layer.adapt(np.array([word for i, word in enumerate(words) for _ in range(len(words) - i)], dtype=object))
    tokens = np.array([[*words, "a", "other"]], dtype=object)
    return functional(layer, tokens, library=library), tokens


def with_vocabulary(model, folder, change):
    model.save(folder / "first.keras")
    with zipfile.ZipFile(folder / "first.keras") as first, zipfile.ZipFile(folder / "model.keras", "w") as new:
        for name in first.namelist():
            new.writestr(name, change(first.read(name)) if name.endswith("vocabulary.txt") else first.read(name))
    return folder / "model.keras"


@pytest.mark.parametrize("library", [keras, tf_keras])
@pytest.mark.parametrize("words", [["b", "a", ""], ["b", "", "a"], ["a\rb", "a\r", "b"]])
def test_empty_words_and_carriage_returns_stay(library, words, tmp_path):
    model, tokens = lookup(words, library)
    check(model, tmp_path / "model.keras", tokens)


def test_line_ends_of_windows(tmp_path):
    model, tokens = lookup(["b", "a"])
    converted = convert(with_vocabulary(model, tmp_path, lambda text: text.replace(b"\n", b"\r\n")))
    assert_same(converted.run(tokens), expected(model, tokens))


@pytest.mark.parametrize("words", [["b\nc", "a"], ["a", "b\n"]])
def test_a_word_with_a_line_end_is_refused(words, tmp_path):
    lookup(words)[0].save(tmp_path / "model.keras")
    with pytest.raises(Refused, match="line end"):
        convert(tmp_path / "model.keras")


@pytest.mark.parametrize(
    ("text", "cause"),
    [(b"\n[UNK]\nb\nb", "'b' twice"), (b"\n[UNK]\n\nb", "mask token"), (b"\n[UNK]\nb\n\na", "5 lines for 4 tokens")],
)
def test_a_vocabulary_that_keras_rejects_is_refused(text, cause, tmp_path):
    path = with_vocabulary(lookup(["b", "a"], mask_token="")[0], tmp_path, lambda _: text)
    with pytest.raises(ValueError, match="could not be loaded"):
        keras.saving.load_model(path)
    with pytest.raises(Refused, match=cause):
        convert(path)


def test_a_note_says_that_unknown_tokens_are_not_checked(tmp_path):
    model, tokens = lookup(["b", "a"], num_oov_indices=0)
    model.save(tmp_path / "model.keras")
    assert "num_oov_indices=0 is not checked" in convert(tmp_path / "model.keras").log
