"""Run by test_keras.py, once on each back end."""

import keras
import numpy as np
import pytest
import tensorflow as tf
from keras import layers as L
from numpy.testing import assert_allclose, assert_array_equal

from crf.dropout.keras import DeterministicDropout, MaskedDense, add_masks, remove_masks

from ..fixtures.make import network_data
from ..helpers import FIXTURES

X = np.random.default_rng(0).normal(size=(192, 10)).astype("f4")
Y = np.digitize(X[:, 0] + X[:, 1], [-0.7, 0.7])
PAPER = {"recipe": "paper", "forest": {"n_estimators": 5}}
array = keras.ops.convert_to_numpy


def network():
    keras.utils.set_random_seed(0)
    dense = (
        L.Dense(16, "relu", name="a"),
        L.Dense(12, "relu", name="b"),
        L.Dense(3, "softmax", name="c"),
    )
    return keras.Sequential([keras.Input((10,)), *dense])


def fit(model, *callbacks, x=X, epochs=1, momentum=0.0):
    model.compile(keras.optimizers.SGD(0.1, momentum), "sparse_categorical_crossentropy")
    model.fit(x, Y, epochs=epochs, shuffle=False, verbose=0, callbacks=list(callbacks))
    return model


def update(model, x=X, y=Y, **settings):
    callback = DeterministicDropout(x, y, random_state=0, **settings)
    callback.set_model(model)
    callback.on_epoch_begin(0)
    return callback


def captured(model, layer, x=X, y=Y, **settings):
    seen = []

    def record(inputs, outputs, y):
        seen.extend([inputs, outputs, y])
        return np.ones((inputs.shape[1], outputs.shape[1]))

    update(model, x, y, layers=[layer], importance=record, **settings)
    return seen


class CheckEachEpoch(keras.callbacks.Callback):
    """Under plain SGD, a weight moves only if it has a gradient."""

    def __init__(self, masks):
        super().__init__()
        self.masks, self.n_checked = masks, 0

    def kernels(self):
        return {name: array(self.model.get_layer(name).kernel).copy() for name in self.masks.masks}

    def on_epoch_begin(self, epoch, logs=None):
        self.before = self.kernels()

    def on_epoch_end(self, epoch, logs=None):
        for name, kernel in self.kernels().items():
            moved, mask = kernel != self.before[name], self.masks.masks[name]
            assert not moved[..., ~mask].any() and moved[..., mask].any()
            self.n_checked += not mask.all()


@pytest.mark.parametrize(
    ("settings", "names"), [({}, "a"), (PAPER, "bc"), ({"rescale": True}, "a")]
)
def test_training(settings, names):
    original = network()
    untrained = original.predict(X, verbose=0)
    model, masks = (
        add_masks(original),
        DeterministicDropout(X, np.eye(3)[Y], random_state=0, **settings),
    )
    assert_array_equal(model.predict(X, verbose=0), untrained)
    fit(model, masks, check := CheckEachEpoch(masks), epochs=4)
    assert list(masks.masks) == list(names)
    assert check.n_checked == len(masks.history) == 4 * len(names)
    assert masks.history[-1]["dropped"] == np.mean(~masks.masks[names[-1]])
    plain = remove_masks(model)
    assert {type(layer) for layer in plain.layers} == {L.Dense}
    assert_array_equal(model.predict(X, verbose=0), plain.predict(X, verbose=0))
    assert_array_equal(original.predict(X, verbose=0), untrained)
    assert array(plain.get_layer("a").kernel).all() == bool(settings)  # only the default prunes


@pytest.mark.parametrize(("n_axes", "padding"), [(1, "causal"), (2, "same"), (3, "valid")])
def test_convolutions(n_axes, padding):
    x = X.reshape(192, *[1] * n_axes, 10) + np.random.default_rng(1).normal(
        size=(192, *[3] * n_axes, 10)
    )
    convolution = getattr(L, f"Conv{n_axes}D")(
        4, 2, padding=padding, bias_initializer="ones", name="conv"
    )
    original = keras.Sequential(
        [keras.Input(x.shape[1:]), convolution, L.ReLU(), L.Flatten(), L.Dense(3, "softmax")]
    )
    model, masks = add_masks(original, ["conv"]), DeterministicDropout(x, Y, random_state=0)
    assert_allclose(array(model(x)), array(original(x)), atol=1e-6)
    fit(model, masks, check := CheckEachEpoch(masks), x=x)
    assert check.n_checked == 1 and masks.masks["conv"].shape == (10, 4)


def test_mixed_precision():
    keras.mixed_precision.set_global_policy("mixed_bfloat16")
    try:
        layers = MaskedDense(16), L.Activation("relu", dtype="float32"), L.Dense(3, "softmax")
        model = keras.Sequential([keras.Input((10,)), *layers])
        masks = DeterministicDropout(X, Y, random_state=0)
        fit(model, masks, check := CheckEachEpoch(masks))
    finally:
        keras.mixed_precision.set_global_policy("float32")
    assert check.n_checked == 1


def test_saved_models_keep_their_masks(tmp_path):
    model = fit(add_masks(network()), DeterministicDropout(X, Y, **PAPER))
    model.save(tmp_path / "model.keras")
    loaded = keras.saving.load_model(tmp_path / "model.keras")
    assert not loaded.get_layer("b").mask.all()
    assert_array_equal(array(loaded(X, training=True)), array(model(X, training=True)))


@pytest.mark.xfail(
    tuple(map(int, keras.__version__.split(".")[:2])) < (3, 16),
    reason="Keras 3.16 wrote the file, and an earlier Keras refuses its initializers.",
    strict=False,
)
def test_format_1_opens_and_a_newer_one_says_so():
    model = keras.saving.load_model(FIXTURES / "model-1.keras")
    with np.load(FIXTURES / "model-1.npz") as expected:
        assert_array_equal(model.layers[0].mask, expected["mask"])
        assert_allclose(array(model(network_data()[0])), expected["output"], atol=1e-6)
    with pytest.raises(ValueError, match="newer release"):
        MaskedDense(2, format_version=2)


class Crash(keras.callbacks.Callback):
    def on_epoch_begin(self, epoch, logs=None):
        if epoch == 2:
            raise InterruptedError


@pytest.mark.parametrize("order", [1, -1])
def test_a_resumed_run_equals_an_unbroken_one(tmp_path, order):
    def run(*extra):
        callbacks = [
            DeterministicDropout(X, Y, random_state=0),
            keras.callbacks.BackupAndRestore(tmp_path),
        ]
        return fit(add_masks(network()), *callbacks[::order], *extra, epochs=4, momentum=0.9)

    unbroken = run()
    with pytest.raises(InterruptedError):
        run(Crash())
    assert all(map(np.array_equal, run().get_weights(), unbroken.get_weights()))


def test_outputs_are_taken_after_a_separate_activation_in_a_nested_model():
    norm = L.BatchNormalization(moving_mean_initializer="ones")
    inner = keras.Sequential(
        [keras.Input((10,)), L.Dense(7, name="a"), norm, L.Dropout(0.5), L.ReLU()]
    )
    inputs = keras.Input((10,))
    model = add_masks(keras.Model(inputs, L.Dense(3, name="logits")(inner(2 * inputs))))
    before = model.get_weights()
    seen = captured(model, "a")
    assert_allclose(seen[0], 2 * X)
    assert_allclose(seen[1], array(inner(2 * X)), atol=1e-6)
    assert_allclose(captured(model, "logits")[1], array(keras.ops.softmax(model(X))), atol=1e-6)
    assert all(map(np.array_equal, model.get_weights(), before))


class Subclassed(keras.Model):
    def __init__(self):
        super().__init__()
        self.hidden, self.head = MaskedDense(7, name="a"), L.Dense(3, "softmax")

    def call(self, x, training=None):
        return self.head(keras.ops.relu(self.hidden(x, training=training)))


class WithoutTraining(Subclassed):
    def call(self, x):
        return self.head(self.hidden(x))


def test_subclassed_models():
    with pytest.raises(ValueError, match="No activation was found after layer 'a'"):
        update(Subclassed())
    with pytest.raises(ValueError, match="no `training` argument"):
        update(WithoutTraining())
    masks = DeterministicDropout(X, Y, activations={"a": "relu"}, random_state=0)
    model = fit(Subclassed(), masks, check := CheckEachEpoch(masks), epochs=2)
    assert check.n_checked == 2
    with pytest.raises(ValueError, match="subclassed"):
        remove_masks(model)


class Block(L.Layer):
    def __init__(self, **kwargs):
        super().__init__(**kwargs)
        self.dense = L.Dense(4, name="hidden")

    def call(self, x):
        return self.dense(x)


class OwnDense(L.Dense):
    pass


def test_what_cannot_be_converted_is_named():
    layers = (
        Block(),
        OwnDense(3, name="own"),
        L.Dense(3, lora_rank=1, name="lora"),
        L.ReLU(name="relu"),
    )
    model = keras.Sequential([keras.Input((10,)), *layers])
    reasons = {"hidden": "custom layer", "own": "subclass", "lora": "LoRA", "relu": "only Dense"}
    for name, reason in reasons.items():
        with pytest.raises(ValueError, match=f"'{name}'.*{reason}"):
            add_masks(model, [name])
    with pytest.raises(ValueError, match="no masked layers"):
        update(model)


def test_a_shared_layer_stays_shared_and_is_refused_a_mask():
    inputs, shared = keras.Input((10,)), L.Dense(10, "relu", name="twice")
    model = add_masks(keras.Model(inputs, shared(shared(inputs))))
    assert len(model.trainable_weights) == 2
    with pytest.raises(ValueError, match="'twice' was called 2 times"):
        update(model)


class Batches(keras.utils.PyDataset):
    def __len__(self):
        return 6

    def __getitem__(self, index):
        return X[index::6], Y[index::6]


def test_data_sets_keep_rows_with_their_labels():
    shuffled = tf.data.Dataset.from_tensor_slices((X, Y)).shuffle(192).batch(32)
    for data in shuffled, Batches():
        inputs, _, y = captured(add_masks(network()), "a", data, None, max_rows=100)
        assert len(y) == 100
        assert_array_equal(np.digitize(inputs[:, 0] + inputs[:, 1], [-0.7, 0.7]), y)
    for endless in shuffled.repeat(), iter(shuffled):
        with pytest.raises(ValueError, match="finite"):
            DeterministicDropout(endless)


def test_a_failed_update_changes_nothing():
    model = add_masks(network())
    model.get_layer("c").bias.assign(np.full(3, np.inf, "f4"))
    before = model.get_weights()
    for y, cause in (Y, "Layer 'c': Non-finite"), (X[:, :2], "several targets"):
        with pytest.raises(ValueError, match=cause):
            update(model, y=y, layers=["a", "c"], sparsity=0.5)
    assert all(map(np.array_equal, model.get_weights(), before))


def test_adapted_layers_and_lambdas_survive_conversion():
    norm, lookup = L.Normalization(), L.IntegerLookup(output_mode="one_hot")
    x = [5 + 9 * X, Y[:, None] * 7]
    norm.adapt(x[0])
    lookup.adapt(x[1])
    inputs = [keras.Input((10,)), keras.Input((1,), dtype="int64")]
    doubled = L.Lambda(lambda values: 2 * values)(norm(inputs[0]))
    plain = keras.Model(
        inputs, L.Dense(3)(L.Concatenate()([doubled, keras.ops.cast(lookup(inputs[1]), "float32")]))
    )
    for copy in add_masks(plain), remove_masks(add_masks(plain)):
        assert_allclose(array(copy(x)), array(plain(x)), atol=1e-6)


def test_a_plain_weights_file_is_refused_with_the_way_to_load_it(tmp_path):
    network().save_weights(path := tmp_path / "plain.weights.h5")
    model = add_masks(network())
    with pytest.raises(ValueError, match="load a plain model's weights into it first"):
        model.load_weights(path)


def test_a_frozen_layer_is_refused_by_name():
    model = add_masks(network())
    model.get_layer("a").trainable = False
    with pytest.raises(ValueError, match=r"\['a'\] are frozen"):
        update(model, layers=["a"])
    assert model.get_layer("a").mask.all()
    assert list(update(model).masks) == ["b"]


def test_a_layer_that_gets_several_vectors_a_row_is_masked_only_when_named():
    steps = [L.Dense(8, "relu", name="steps"), L.GlobalAveragePooling1D()]
    model = keras.Sequential([keras.Input((2, 5)), *steps, L.Dense(3, "softmax", name="head")])
    assert list(update(add_masks(model), X.reshape(-1, 2, 5)).masks) == ["head"]


def test_dicts_with_labels():
    given = keras.Input((10,), name="x")
    model = add_masks(keras.Model({"x": given}, L.Dense(3, "softmax")(given)))
    [mask] = update(model, [{"x": X, "labels": Y}], None).masks.values()
    assert mask[:2].all() and not mask.all()


def test_learnt_inputs_are_masked_when_each_fit_has_one_epoch():
    dense = L.Dense(8, "relu"), L.Dense(3, "softmax")
    model = add_masks(keras.Sequential([keras.Input((10,)), L.BatchNormalization(), *dense]))
    fit(model, callback := DeterministicDropout(X, Y, random_state=0))
    model.fit(X, Y, verbose=0, callbacks=[callback])
    assert [entry["dropped"] > 0 for entry in callback.history] == [False, True]


class HeadFirst(keras.Model):
    def __init__(self):
        super().__init__()
        self.head, self.body = (
            MaskedDense(3, "softmax", name="head"),
            MaskedDense(7, "relu", name="body"),
        )

    def call(self, x, training=None):
        return self.head(self.body(x, training=training), training=training)


def test_the_first_layer_is_the_first_to_run():
    assert list(update(HeadFirst()).masks) == ["body"]
    inputs = keras.Input((10,))
    inner = keras.Sequential([keras.Input((10,)), L.Dense(7, "relu", name="inner")])
    assert list(update(add_masks(keras.Model(inputs, L.Dense(3)(inner(inputs))))).masks) == [
        "inner"
    ]


@pytest.mark.parametrize("use_ema", [False, True])
def test_pruned_weights_are_zero_whatever_the_optimizer(use_ema, tmp_path):
    model, masks = add_masks(network()), DeterministicDropout(X, Y, sparsity=0.6, random_state=0)
    model.compile(keras.optimizers.Adam(0.01, use_ema=use_ema), "sparse_categorical_crossentropy")
    zeros = []
    watch = keras.callbacks.LambdaCallback(
        on_epoch_end=lambda *_: zeros.append(np.mean(array(watch.model.get_layer("a").kernel) == 0))
    )
    saver = keras.callbacks.ModelCheckpoint(tmp_path / "model.keras")
    model.fit(X, Y, epochs=2, verbose=0, callbacks=[saver, masks, watch])
    saved = keras.saving.load_model(tmp_path / "model.keras").get_layer("a")
    assert_array_equal(array(saved.kernel) != 0, saved.mask)
    assert zeros == [entry["dropped"] for entry in masks.history] == [0.6, 0.6]
    assert_array_equal(array(remove_masks(model).get_layer("a").kernel) != 0, masks.masks["a"])
    assert masks.importances["a"].shape == (10, 16)


def test_harm_to_a_trained_network_is_reported():
    model = fit(add_masks(network()), epochs=20)
    worst_first = {"importance": lambda *_: np.arange(160.0).reshape(10, 16), "sparsity": 0.3}
    with pytest.warns(UserWarning, match=r"Pruning \['a'\] cuts the network's accuracy"):
        update(model, **worst_first)


@pytest.mark.parametrize("padding", [0, -1])
@pytest.mark.parametrize("place", [1, 2])
def test_masked_steps_are_not_averaged_in(padding, place):
    x = np.insert(np.stack([X, 3 * X], axis=1), place, padding, axis=1)
    layers = (
        L.Masking(padding),
        MaskedDense(4, "relu", name="a"),
        L.GlobalAveragePooling1D(),
        L.Dense(3),
    )
    assert_allclose(
        captured(keras.Sequential([keras.Input((3, 10)), *layers]), "a", x)[0], 2 * X, atol=1e-6
    )


def test_whole_numbers_are_a_number_for_one_output_and_batches_can_be_unpacked():
    y = np.round(3 * X[:, 4])
    model = keras.Sequential([keras.Input((10,)), MaskedDense(8, "relu", name="a"), L.Dense(1)])
    found = update(model, [{"x": X, "y": y}], None, unpack=lambda batch: (batch["x"], batch["y"]))
    assert found._schedule._is_number(y, array(model(X))) and found.masks["a"][4].all()


def test_a_frozen_variable_stays_frozen():
    model = network()
    model.get_layer("b").bias.trainable = model.get_layer("a").kernel.trainable = False
    masked = add_masks(model)
    for each in masked, remove_masks(masked):
        assert [v.shape for v in each.trainable_weights] == [
            v.shape for v in model.trainable_weights
        ]
    with pytest.raises(ValueError, match=r"\['a'\] are frozen"):
        update(masked)


def test_lora_is_refused_by_name_and_the_model_still_saves(tmp_path):
    model = add_masks(network())
    with pytest.raises(ValueError, match="'a' cannot take LoRA"):
        model.get_layer("a").enable_lora(2)
    model.save(tmp_path / "model.keras")
    assert_array_equal(array(keras.saving.load_model(tmp_path / "model.keras")(X)), array(model(X)))


def test_an_activation_may_be_the_users_own_function():
    def cubed(values):
        return values**3

    plain = keras.Sequential([keras.Input((10,)), L.Dense(4, cubed, name="a"), L.Dense(3)])
    model = add_masks(plain)
    assert_allclose(captured(model, "a")[1], array(plain.layers[0](X)), rtol=1e-4, atol=1e-5)
    assert_array_equal(array(remove_masks(model)(X)), array(plain(X)))


def test_learnt_inputs_are_seen_once_they_have_trained_and_fixed_ones_once():
    model = add_masks(network())
    callback = update(model, layers=["a", "b"])
    first = callback.importances
    callback.on_epoch_begin(1)
    assert callback.importances["a"] is first["a"] and "b" in callback.importances.keys() - first
