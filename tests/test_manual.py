"""The manual's Python and the examples run as printed, and give what their text claims or their data imply."""

import ast
import re
import shutil
import warnings
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from calls import in_a_process
from numpy.testing import assert_allclose, assert_array_equal

import manyfit as mf

ROOT = Path(__file__).resolve().parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
EXAMPLES = sorted(ROOT.glob("examples/*.py"))
CHECKS = {}


def blocks_of(path):
    """Each after as many empty lines as stand above it, so that a traceback gives the page's own line numbers."""
    text = path.read_text(encoding="utf-8")
    blocks = re.finditer(r"(?ms)(?<=^```python\n).*?(?=^```$)", text)
    return [text] if path.suffix == ".py" else ["\n" * text.count("\n", 0, each.start()) + each[0] for each in blocks]


def play(path):
    """After each block: its variables, what it `printed`, and what it has `shown` by a print or a bare expression."""

    def record(*values):
        shown.extend(values)
        printed.extend(map(str, values))

    names = {"__name__": "__main__", "__file__": str(path), "print": record}
    for block in blocks_of(path):
        shown, printed = [], []
        for statement in ast.parse(block).body:
            if not isinstance(statement, ast.Expr):
                exec(compile(ast.Module([statement], []), path, "exec"), names)
            elif (value := eval(compile(ast.Expression(statement.value), path, "eval"), names)) is not None:
                shown.append(value)
        yield SimpleNamespace(**names | {"shown": shown, "printed": "\n".join(printed)})


def check(name):
    """A check takes an argument for each block, so a block cannot be added without one."""
    with warnings.catch_warnings(action="error", category=mf.FitWarning):
        function, warning = CHECKS[Path(name).name]
        if warning:
            warnings.filterwarnings("ignore", warning)
        function(*play(Path(name)))


def checks(name, allowed_warning=None):
    return lambda function: CHECKS.setdefault(name, (function, allowed_warning))[0]


@pytest.fixture
def readers_folder(folder, monkeypatch):
    shutil.copytree(ROOT / "examples", "examples")  # one of them writes beside itself
    monkeypatch.setenv("MANYFIT_DEVICE", "cpu")
    monkeypatch.setattr("sys.argv", ["example"])


@pytest.mark.parametrize("page", list(filter(blocks_of, PAGES)), ids=lambda page: page.name)
def test_a_page_runs_from_top_to_bottom(page, readers_folder):
    in_a_process(check, str(page))  # where nothing that the page forgot has been imported


SLOW_EXAMPLES = dict.fromkeys(
    (
        "cart_pole",
        "global_lifetimes",
        "ivim_intervals",
        "lifetime_image",
        "rbm_digits",
        "reaction_kinetics",
        "tree_diameters",
    ),
    pytest.mark.slow,
)


@pytest.mark.parametrize(
    "script", [pytest.param(path, marks=SLOW_EXAMPLES.get(path.stem, ()), id=path.name) for path in EXAMPLES]
)
def test_an_example_shows_its_known_answer(script, readers_folder):
    pytest.importorskip("matplotlib").use("agg")
    check(f"examples/{script.name}")
    if script.stem != "extract_coins":
        assert Path(f"{script.stem}.png").read_bytes().startswith(b"\x89PNG")


def prose_of(page):
    return re.sub(r"(?s)```.*?```", "", page.read_text(encoding="utf-8"))


def links_of(page):
    """Each as a file and an anchor, which may be empty."""
    links = re.findall(r"\]\((?!\w+:)([^)#]*)#?([^)]*)\)", re.sub(r"`[^`\n]*`", "", prose_of(page)))
    return [((page.parent / name).resolve() if name else page, anchor) for name, anchor in links]


def anchors_of(page):
    headings = re.findall(r"(?m)^#+ (.*)", prose_of(page))
    return {re.sub(r"[^\w -]", "", each).lower().replace(" ", "-") for each in headings}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for target, anchor in links_of(page):
        assert target.exists()
        assert not anchor or anchor in anchors_of(target), target


def test_every_page_example_and_picture_is_linked():
    in_readme, in_gallery = (
        {target for target, _ in links_of(ROOT / name)} for name in ("README.md", "docs/gallery.md")
    )
    assert {*PAGES[1:]} - in_readme == set()
    assert {*EXAMPLES, *ROOT.glob("docs/images/*")} - in_gallery - in_readme == set()


def assert_scatters_about(truth, params, stderr):
    """Many fits of noisy data miss the truth by what their errors say, and to neither side."""
    misses = ((params - truth) / stderr).reshape(-1, params.shape[-1])
    assert_allclose(misses.mean(axis=0), 0, atol=0.05 + 4 / len(misses) ** 0.5)
    assert_allclose(misses.std(axis=0), 1, atol=0.15)


def assert_learnt(predicted, truth):
    assert_allclose(predicted, truth, atol=0.1 * np.ptp(truth))
    assert np.std(predicted - truth) < 0.1 * np.std(truth)


def independent_units_score(train, test):
    """The mean log-likelihood that a machine without hidden units reaches."""
    on = (train.sum(axis=0) + 1) / (len(train) + 2)
    return np.log(np.where(test, on, 1 - on)).sum(axis=1).mean()


def number_after(words, text):
    return float(re.search(re.escape(words) + r" (-?\d+(\.\d+)?)", text)[1])


@checks("README.md")
def _(first):
    assert first.fit.compiled
    assert "65,536 converged" in first.printed
    assert_scatters_about(first.truth, first.fit.params, first.fit.stderr)
    assert Path("lifetimes.png").read_bytes().startswith(b"\x89PNG")


@checks("architecture.md")
def _(kernel):
    assert_array_equal(kernel.sums, [30] * 5)


@checks("devices.md")
def _(resident):
    assert_array_equal(resident.shown, [[1000] * 3])


@checks("fitting.md")
def _(first, groups, models):
    assert first.fit.success.sum() == 4096
    assert_scatters_about((100, 1, 10), first.fit.params, first.fit.stderr)
    assert_scatters_about((1,), first.k[..., None], first.k_error[..., None])
    assert_allclose([first.popt, np.diag(first.pcov) ** 0.5], [first.fit.params[0, 0], first.fit.stderr[0, 0]], 1e-5)
    assert_allclose(groups.shown[0].loc[["well A", "well B"], ["a", "k", "c"]], first.fit.params[0, :2], 1e-5)
    peaks, rise = models.shown
    assert_allclose([*peaks.params, *rise.params], [9, 3, 0.5, 4, 7, 0.3, 1, 5, 2], 1e-7)


@checks("knowledge.md")
def _(all_):
    assert_scatters_about((100, 1), all_.tied.params[:, :2], all_.tied.stderr[:, :2])
    assert abs(all_.joint["k"][0] - 1) < 3 * all_.joint.stderr[0, 1] < 0.003
    assert (all_.guided.stderr[:, 2] < 0.2).all()
    assert_scatters_about((100,), all_.area[:, None], all_.area_error[:, None])
    assert abs(np.mean((all_.low < 1) & (all_.high > 1)) - 0.68) < 0.06


@checks("models.md")
def _(three):
    assert three.shown == [[True, True, False]]
    assert_scatters_about((10, 1.5, 0.3), three.fits[0].params, three.fits[0].stderr)
    for fit in three.fits[1:]:
        assert_allclose(fit.params, three.fits[0].params, 1e-5)


@checks("from-scipy.md")
def _(scipy, gpufit):
    assert (scipy.popt.shape, scipy.pcov.shape) == ((200, 3), (200, 3, 3))
    assert_scatters_about((100, 1.2, 10), scipy.popt, np.diagonal(scipy.pcov, 0, 1, 2) ** 0.5)
    assert_scatters_about((200, 3.2, 2.9, 1.1, 10), gpufit.fit.params, gpufit.fit.stderr)


@checks("networks.md")
def _(population, episodes, estimator):
    assert episodes.returns.shape == (256, 8)
    assert episodes.returns.mean(axis=1).max() > 93 > np.mean(100 / (1 + episodes.starts[:, 0] ** 2))  # at rest
    assert population.outputs.shape == (256, 500, 1)
    assert_learnt(population.mean[400:, 0], population.y[400:])
    assert_learnt(estimator.mean, estimator.y)
    assert 0 < estimator.spread.min() <= estimator.spread.max() < estimator.y.std()


@checks("rbms.md")
def _(first, sweep):
    assert (first.features.shape, first.log_z.method) == ((297, 16), "exact")
    assert independent_units_score(first.train, first.test) + 3 < first.shown[-1] < -15
    assert_array_equal(mf.load("digits.safetensors").weights, first.rbm.weights)
    assert sweep.best > 4  # twenty epochs are too few for the lowest rates


@checks("reductions.md")
def _(first, ordered, weighted, grouped, mapped, own_types, on_disk):
    a, s = first.a, first.s
    sums, squares = first.shown
    assert_allclose([sums / len(a), s.mean], [a.mean(axis=0, dtype=float)] * 2, 1e-6)
    assert_allclose([s.count / len(a), 12 * s.var, 1 - s.min, s.max], 1, 0.01)
    assert_allclose(squares[:100], ((a[:100] - s.mean) ** 2).sum(axis=1), 1e-5)
    assert_array_equal(ordered.shown[0], np.median(ordered.stack, axis=0))
    assert_allclose(ordered.shown[1], np.quantile(a[:, 0], [0.05, 0.95]))
    assert_allclose(weighted.shown[0], np.average(a[:4], 0, [1, 2, 2, 1]))
    assert_allclose(weighted.shown[1], a[:4].max(axis=1, where=a[:4] < 0.5, initial=0))
    assert_allclose(grouped.means[1], a[1::7].mean(axis=0, dtype=float), 1e-6)
    distances, counts, logs = mapped.shown
    assert_allclose(distances, ((mapped.points[:, None] - mapped.centres) ** 2).sum(axis=-1), 1e-5)
    assert_array_equal(counts, (a > 0.5).sum(axis=0, dtype=np.int64), strict=True)
    assert_allclose(logs[:100], np.log1p(a[:100]).mean(axis=1), 1e-5)
    assert own_types.shown == [1, 1]
    assert_allclose(on_disk.shown, [a[:1000].mean(axis=0, dtype=float)], 1e-6)


@checks("saving.md")
def _(loaded):
    assert_array_equal(loaded.nets.parameters, mf.Population([30, 10, 1], size=64).parameters)


@checks("scaling.md")
def _(pandas, xarray, dask, one_fit, reduction, delayed):
    assert_allclose(pandas.shown[0].loc[["A", "B"], ["a", "k"]], [(50, 0.7), (80, 0.7)], 1e-7)
    assert_allclose([xarray.maps.k, dask.fit["k"]], [xarray.rates] * 2, 1e-7)
    assert_allclose(dask.shown, [xarray.rates.mean()], 1e-7)
    assert_allclose(one_fit.shown[0].params, (3, 0, 5), atol=1e-7)
    assert_allclose(reduction.shown, [xarray.cube.values.std(axis=(1, 2))], 1e-7, 1e-10)
    slow, fast = (nets.loss(delayed.rows, delayed.rows[:, :1]).mean() for nets in delayed.populations)
    assert fast < slow
    assert [each.weights.shape for each in delayed.machines] == [(8, 4, 8)] * 2


@checks("shapes.md")
def _(circles, pipe, normals, zones):
    assert_scatters_about((0, 0, 5), circles.fit.params, circles.fit.stderr)
    ((_, _, distances),) = circles.shown
    centres, radii = circles.fit.params[:, None, :2], circles.fit.params[:, 2:]
    assert_allclose(distances, np.linalg.norm(circles.points - centres, axis=-1) - radii, atol=1e-12)
    assert_allclose(pipe.fit.params[3:], (0, 0, 1, 5), atol=0.01)
    assert_allclose(pipe.shown[-1], (0.5, 0.5), atol=0.03)
    assert np.median(abs(np.vecdot(normals.normals[:, :2], normals.pipe[:, :2] / 5))) > 0.99
    assert zones.shown[0] < zones.shown[1]


@checks("evolution_strategy.py")
def _(example):
    assert number_after("The best net has", example.printed) >= 98


@checks("extract_coins.py")
def _(example):
    assert "on 24 coins" in example.printed
    made, shipped = (np.loadtxt(top / "examples/data/coins.csv", delimiter=",", skiprows=1) for top in (Path(), ROOT))
    assert_allclose(made, shipped, atol=0.011)


@checks("hubble_stars.py", r"\d\d? of \d+ fits failed")
def _(example):
    from scipy.optimize import curve_fit

    grid = np.reshape(example.grid, (2, -1)).astype(float)
    assert example.good.mean() > 0.9
    for spot in np.flatnonzero(example.good)[::100]:
        start = [np.broadcast_to(value, example.good.shape)[spot] for value in example.start.values()]
        expected, _ = curve_fit(example.gaussian, grid, example.spots[spot].ravel(), start)
        assert_allclose((example.fit.params[spot] - expected) / example.fit.stderr[spot], 0, atol=0.05)


@checks("global_lifetimes.py")
def _(example):
    fit = example.fit
    assert (abs(fit.params[0, 0, 2:] - [0.6, 2.8]) < 3 * fit.stderr[0, 0, 2:]).all()
    assert_allclose(np.std((fit["share"] - example.bound) / fit.stderr[..., 1]), 1, 0.05)


@checks("ivim_intervals.py", r"\d of 400 posteriors failed")
def _(example):
    assert 92 <= number_after("hold the truth in", example.printed) <= 98


@checks("learning_rate_sweep.py")
def _(example):
    assert number_after("with loss", example.printed) < 0.01
    assert np.isnan(example.losses[-1, -1])  # the highest rate with the most momentum diverges


@checks("localisation.py")
def _(example):
    fit = example.fit
    assert "3,000 converged" in example.printed
    assert_scatters_about((1500, 1.2, 10), fit.params[:, [0, 3, 4]], fit.stderr[:, [0, 3, 4]])
    radius = np.hypot(example.column + fit["x0"] - 11.5, example.row + fit["y0"] - 11.5)
    assert set(radius.round()) == {5, 6}
    assert_allclose(np.std(radius - radius.round()), number_after("median precision:", example.printed), 0.1)


@checks("cart_pole.py")
def _(example):
    swung, remembering, forgetful = (scores.mean() for _, scores, _ in example.runs.values())
    assert swung > 0.65
    assert remembering > max(0.95, forgetful + 0.03)


@checks("rbm_digits.py")
def _(example):
    score = number_after("Held-out digits score", example.printed)
    assert independent_units_score(example.train, example.test) + 4 < score < -15
    completed, truth = example.panels["completed"][0], example.test[:48]
    assert_array_equal(completed[:, :32], truth[:, :32])
    assert np.mean(completed[:, 32:] == truth[:, 32:]) > np.mean(completed[:, 32:] == truth[::-1, 32:]) + 0.03


@checks("lifetime_image.py")
@checks("permeability_map.py")
@checks("reaction_kinetics.py")
def _(example):
    fit, is_fitted = example.fit, getattr(example, "is_inside", ...)
    assert fit.compiled
    assert fit.success[is_fitted].all()
    assert_scatters_about(example.truth[is_fitted], fit.params[is_fitted], fit.stderr[is_fitted])


@checks("relaxation_map.py")
def _(example):
    fit, is_tissue = example.fit, example.tissue > 0
    assert_array_equal(fit.success, is_tissue)
    truth = np.stack(np.broadcast_arrays(1000, 40 + 120 * example.tissue[is_tissue]), axis=-1)
    assert_scatters_about(truth, fit.params[is_tissue], fit.stderr[is_tissue])


@checks("sunspot_forecast.py")
def _(example):
    assert number_after("The 90% band holds", example.printed) >= 17
    assert np.corrcoef(example.median, example.truth)[0, 1] > 0.8  # which a merely wide band would not give


@checks("tree_diameters.py")
def _(example):
    assert_allclose(np.sort(example.table.diameter_cm), np.linspace(16, 60, 6), atol=0.5)
