"""Saved files."""

import io
import json
import zipfile
from pathlib import Path

import numpy as np
import pytest
from explainer.oracle import bumpy, exact_values, normal_rows, relative_error
from explainer.shop import KINDS, served_alone, shop, shop_explainer, shop_rows
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone

from fourier_shap import FourierShapExplainer, FourierSurrogate

load = FourierShapExplainer.load
FILES = Path(__file__).parent / "files"


@pytest.mark.parametrize("kind", KINDS)
def test_format_1_files_give_what_they_gave(kind, tmp_path):
    fresh, X = shop_explainer(kind)
    recorded = json.loads((FILES / "version1.json").read_text())[kind]
    load(FILES / f"version1_{kind}.fshap").save(tmp_path / "again")
    for path in (FILES / f"version1_{kind}.fshap", tmp_path / "again"):
        assert repr(clone(load(path, shop, X))) == repr(fresh)
        for name, value in served_alone(load(path), X).items():
            assert_allclose(value, recorded[name], rtol=1e-9, atol=1e-12, err_msg=name)


@pytest.mark.parametrize("kind", ["grid", "sparse"])
def test_format_1_files_join_their_model(kind):
    X = shop_explainer(kind)[1]
    truth = exact_values(shop, X, X[:9], groups=[[0], [1], [2, 3], [4]])
    explainer = load(FILES / f"version1_{kind}.fshap", shop, X)
    assert_allclose(explainer.shap_values(X[:9]), truth, atol=1e-9)
    alone = load(FILES / f"version1_{kind}.fshap").set_params(tol=None)
    assert relative_error(alone.shap_values(X[:9]), truth) < (1e-9 if kind == "grid" else 0.01)
    assert_allclose(alone.surrogate_.predict(X), shop(X), atol=0.02)


def test_a_new_parameter_or_field_leaves_the_file_as_it_is(tmp_path):
    class Later(FourierShapExplainer):
        def __init__(self, estimator, *, tol=0.02, colour="red"):
            super().__init__(estimator, tol=tol)
            self.colour = colour

    X = shop_rows(4)
    Later(shop, tol=0.1).fit(X).save(tmp_path / "file")
    assert b"colour" not in members(tmp_path / "file")["header.json"]
    assert load(tmp_path / "file").tol == 0.1


@pytest.fixture(scope="module", params=["joint", "product"])
def saved(request, tmp_path_factory):
    X, weights = normal_rows(150, 9), np.arange(150.0)
    path = tmp_path_factory.mktemp("saved") / "explainer.fshap"
    explainer = FourierShapExplainer(
        bumpy, measure=request.param, surrogate=FourierSurrogate(max_atoms=30)
    )
    explainer.fit(X, sample_weight=weights).save(path)
    return explainer, X, weights, path


def test_loaded_with_the_model_it_explains_as_before(saved):
    explainer, X, weights, path = saved
    again = load(path, bumpy, X[::-1], sample_weight=weights[::-1])
    assert_array_equal(again(X[:6]).values, explainer(X[:6]).values)
    assert_array_equal(again(X[:6]).error_std, explainer(X[:6]).error_std)
    assert again.surrogate_error_ == explainer.surrogate_error_


def test_loaded_alone_it_serves_what_needs_no_model(saved, tmp_path):
    explainer, X, weights, path = saved
    with pytest.raises(ValueError, match="needs the model"):
        load(path).shap_values(X[:2])
    load(path).set_params(tol=None).save(tmp_path / "again")
    with_model = load(tmp_path / "again", bumpy, X, sample_weight=weights)
    assert_array_equal(load(tmp_path / "again").shap_values(X), with_model.shap_values(X))
    assert_array_equal(
        with_model.set_params(tol=0.02).shap_values(X[:2]), explainer.shap_values(X[:2])
    )


def test_a_grid_loaded_alone_refuses_only_rows_off_it():
    explainer, X = load(FILES / "version1_grid.fshap"), shop_rows(4)
    assert_allclose(
        explainer.shap_values(X).sum(axis=1) + explainer.expected_value, shop(X), atol=1e-12
    )
    with pytest.raises(ValueError, match=r"\['price'\].*needs the model"):
        explainer.shap_values(X.assign(price=0.3))


def test_another_model_or_background_is_refused(saved):
    _, X, weights, path = saved
    for model, background, given_weights, message in [
        (lambda X: bumpy(X) * 1.001, X, weights, "not the model"),
        (bumpy, X + 1e-9, weights, "background is not"),
        (bumpy, X, weights**2, "background is not"),
        (bumpy, None, None, "both"),
    ]:
        with pytest.raises(ValueError, match=message):
            load(path, model, background, sample_weight=given_weights)


def members(path):
    with zipfile.ZipFile(path) as archive:
        return {name: archive.read(name) for name in archive.namelist()}


def write(path, contents):
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in contents.items():
            archive.writestr(name, content)
    return path


def test_the_file_holds_no_row_and_no_label(saved, tmp_path):
    content = b"".join(members(saved[3]).values())
    assert not any(row[:2].tobytes() in content for row in saved[1])
    assert set(np.load(saved[3])["axes.mass"]) == {0, 1}  # weights would link columns
    explainer, X = shop_explainer("sparse")
    explainer.fit(X).save(tmp_path / "shop")
    content = b"".join(members(tmp_path / "shop").values())
    assert b"price" in content
    assert not any("medium".encode(code) in content for code in ("utf-8", "utf-32-le"))


def test_a_failed_save_leaves_the_old_file(saved, tmp_path, monkeypatch):
    def full_disk(*args, **kwargs):
        raise OSError("no space")

    (tmp_path / "file").write_text("old")
    monkeypatch.setattr(np.lib.format, "write_array", full_disk)
    with pytest.raises(OSError, match="no space"):
        saved[0].save(tmp_path / "file")
    assert [path.read_text() for path in tmp_path.iterdir()] == ["old"]


def test_foreign_newer_and_oversized_files_are_refused(tmp_path, monkeypatch):
    contents = members(FILES / "version1_grid.fshap")
    newer = json.dumps({**json.loads(contents["header.json"]), "version": 3})
    with pytest.raises(ValueError, match=r"version 3.*Upgrade"):
        load(write(tmp_path / "newer", {**contents, "header.json": newer}))
    np.savez(tmp_path / "foreign.npz", x=[1])
    with pytest.raises(ValueError, match="not a file that"):
        load(tmp_path / "foreign.npz")
    monkeypatch.setattr("fourier_shap._io.archive.MAX_BYTES", 1000)
    with pytest.raises(ValueError, match="limit of a file"):
        load(FILES / "version1_grid.fshap")


mutations = settings(max_examples=150, deadline=None, derandomize=True, database=None)


@mutations
@given(st.data())
def test_changed_bytes_are_caught_or_harmless(tmp_path_factory, data):
    original = FILES / "version1_grid.fshap"
    content = bytearray(original.read_bytes())
    place = data.draw(st.integers(0, len(content) - 1))
    if data.draw(st.booleans()):
        del content[place:]
    else:
        content[place] ^= data.draw(st.integers(1, 255))
    path = tmp_path_factory.getbasetemp() / "bytes.fshap"
    path.write_bytes(content)
    try:
        explainer = load(path)
    except ValueError as error:
        explainer, refusal = None, str(error)
    if explainer is None:
        assert any(cause in refusal for cause in ("is damaged", "limit of a file"))
        path.write_bytes(original.read_bytes())  # it was the change that was refused
        explainer = load(path)
    assert_array_equal(
        explainer.shap_values(shop_rows(4)), load(original).shap_values(shop_rows(4))
    )


@pytest.mark.parametrize(
    "change", [lambda a: a[:-1], lambda a: a.astype(object), lambda a: a + 10**6]
)
def test_tables_that_do_not_fit_together_are_refused(change, tmp_path):
    contents = members(FILES / "version1_sparse.fshap")
    for name in (
        name
        for name in contents
        if name.endswith(("atoms.npy", "starts.npy", "player.npy", "owner.npy"))
    ):
        changed = io.BytesIO()
        np.save(changed, change(np.load(io.BytesIO(contents[name]))))
        with pytest.raises(ValueError, match="damaged"):
            load(write(tmp_path / "file", {**contents, name: changed.getvalue()}))
