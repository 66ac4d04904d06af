"""The experiment harness, on tiny files that the tests write."""

import gzip
from dataclasses import replace

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image
from scipy.io import savemat

from benchmarks.experiments import __main__ as runner
from benchmarks.experiments import data, files, networks, plan, report, results, training
from benchmarks.experiments.importances import Ranking
from crf.dropout import connection_importances, dropout_mask

SHAPES = {"DNN1": (1, 20, 20), "CNN1": (1, 24, 24), "CNN2": (3, 32, 32), "CNN3": (3, 96, 96)}


@pytest.mark.parametrize("label", plan.ALL)
@pytest.mark.parametrize("network", SHAPES)
def test_every_network_trains_with_every_method(network, label):
    torch.manual_seed(0)
    y = torch.arange(24) % 3
    x = torch.randn(24, *SHAPES[network]) + torch.randn(3, *SHAPES[network])[y]
    method = plan.ALL[label]
    if method.masks is not None:
        method = replace(method, masks=method.masks | {"forest": {"n_estimators": 3}})
    if method.masks is not None and "recipe" not in method.masks:
        method.masks["sparsity"] = 0.5  # on so few rows the default would mask nothing
    model = networks.build(network, x, 3, method.rates, method.dense, shrink=8)
    before = [parameter.clone() for parameter in model.parameters()]
    dropped = training.train(model, x, y, training.Cell(network, "", method, epochs=2))
    for old, new in zip(before, model.parameters(), strict=True):
        assert new.isfinite().all() and not torch.equal(old, new)
    assert bool(dropped) == (method.masks is not None)
    assert all(len(shares) == 2 and 0 < shares[0] < 1 for shares in dropped.values())


def test_cnn3_has_alexnet_shape_and_takes_its_weights(tmp_path):
    x = torch.zeros(1, 3, 224, 224)
    source, target = (networks.build("CNN3", x, n_classes, shrink=64) for n_classes in (1000, 5))
    assert source[15].in_features == 9216
    torch.save(source.state_dict(), tmp_path / "alexnet.pt")
    networks.load_pretrained(target, tmp_path / "alexnet.pt")
    assert torch.equal(source[:-1](x + 1), target[:-1](x + 1))


@pytest.mark.parametrize("control", ["random", "fixed_random", "magnitude", "f_statistic"])
def test_controls_drop_as_many_connections_but_others(rng, control):
    inputs, outputs = rng.normal(size=(400, 30)), rng.normal(size=(400, 7))
    y = inputs[:, 0] * inputs[:, 1] > 0
    seed = int(np.random.default_rng(0).integers(2**31))
    ours = dropout_mask(connection_importances(inputs, outputs, y, random_state=seed), 0)
    theirs = dropout_mask(Ranking(control, {}, torch.nn.Linear(30, 7), 0)(inputs, outputs, y), 0)
    assert theirs.sum() == ours.sum() and (theirs != ours).any()


def write_idx(folder, images, labels):
    header = np.array([2051, *images.shape[:1], 28, 28], ">i4").tobytes()
    (folder / "train-images-idx3-ubyte.gz").write_bytes(gzip.compress(header + images.tobytes()))
    (folder / "train-labels-idx1-ubyte.gz").write_bytes(gzip.compress(bytes(8) + bytes(labels)))


def write_amat(folder, images, labels):
    np.savetxt(folder / "mnist_all_train_valid.amat", np.c_[images.reshape(3, -1) / 255, labels])


def write_svhn(folder, images, labels):
    savemat(
        folder / "train_32x32.mat",
        {"X": images.transpose(2, 3, 1, 0), "y": [[k or 10] for k in labels]},
    )


def write_image_folder(folder, images, labels):
    for image, label in zip(images, labels, strict=True):
        (folder / "train" / f"item {label}").mkdir(parents=True)
        Image.fromarray(image.transpose(1, 2, 0)).save(folder / "train" / f"item {label}" / "a.png")


def write_cifar10(folder, images, labels):
    write_image_folder(folder, images, labels)


@pytest.mark.parametrize(
    ("write", "shape"),
    [
        (write_idx, (1, 28, 28)),
        (write_amat, (1, 28, 28)),
        (write_cifar10, (3, 32, 32)),
        (write_svhn, (3, 32, 32)),
        (write_image_folder, (3, 224, 224)),
    ],
)
def test_loaders(tmp_path, rng, write, shape):
    images = rng.integers(256, size=(3, *shape), dtype=np.uint8)
    write(tmp_path, images, [0, 1, 2])
    loaded, labels = getattr(files, write.__name__.removeprefix("write_"))(tmp_path, "train")
    assert_allclose(loaded, images / 255, atol=1e-6)
    assert_array_equal(labels, [0, 1, 2])


@pytest.mark.parametrize("variant", data.VARIANTS)
def test_reconstructions_are_seeded_and_keep_the_digit(variant):
    images = np.zeros((5, 1, 28, 28), np.float32)
    images[..., 4:24, 12:16] = 1
    one, same, other = (
        data.reconstruct(images, *data.VARIANTS[variant], seed) for seed in (0, 0, 1)
    )
    assert np.array_equal(one, same) and not np.array_equal(one, other)
    assert_allclose(one[..., 13:15, 13:15], 1, atol=1e-6)
    assert one.min() >= 0 and one.max() < 1.001


def test_a_table_runs_resumes_and_is_reported(tmp_path, rng, capsys, monkeypatch):
    monkeypatch.setattr(torch, "set_flush_denormal", bool)  # it would outlive this test
    y = np.arange(90) % 3
    x = rng.integers(128, size=(90, 28, 28)) + 127 * (np.arange(28) // 10 == y[:, None, None])
    np.savez(tmp_path / "mnist.npz", x_train=x, y_train=y, x_test=x, y_test=y)
    store = tmp_path / "results.jsonl"
    options = [
        "--data-dir",
        str(tmp_path),
        "--results",
        str(store),
        "--epochs",
        "2",
        "--seeds",
        "0",
        "1",
    ]
    runner.main(["cnn1", "--only", "mnist", *options])
    whole = store.read_text()
    assert len(results.read(store)) == 2 * len(plan.METHODS)
    store.write_text("".join(whole.splitlines(keepends=True)[:-2]))
    runner.main(["cnn1", "--only", "mnist", *options])
    assert store.read_text() == whole
    runner.main(["cnn3", *options])
    assert "want of data: grocery-products, grozi-120" in capsys.readouterr().out
    report.main(["--results", str(store), "--out", str(tmp_path)])
    assert "| none | 100.0 ± 0.0 | not run |" in (tmp_path / "experiment-results.md").read_text(
        "utf-8"
    )
    assert (tmp_path / "images" / "figure3.png").stat().st_size > 0
