import numpy as np
import pytest

from benchmarks.reproduce import accuracy, growth, thesis_figure
from benchmarks.reproduce.runs import Run, Runner, play_in_epochs
from hbalgo.scenarios import play


@pytest.mark.parametrize("name", ["menu", "mom"])
def test_asking_once_an_epoch_makes_the_same_choices(name):
    run = Run("S1", name, horizon=1500).using(exploration=0.1)
    policy = run.new_policy()
    quick = play_in_epochs(policy, run.scenario(), 0, policy.describe().state["epoch_length"])
    assert quick.payoffs == play(run.new_policy(), run.scenario(), 0).payoffs


def test_runs_are_kept_apart_and_measured_once(tmp_path, capsys):
    runs = Run("losses", "uniform", horizon=200).repeated(2)
    first, again = (Runner(tmp_path).outcomes(runs) for _ in range(2))
    assert first.percent.tolist() == again.percent.tolist() and first.percent[0] != first.percent[1]
    assert len(capsys.readouterr().out.splitlines()) == 2


@pytest.mark.parametrize("name", ["menu", "tofu", "oful", "mom", "crt"])
def test_a_shorter_run_on_nearly_collinear_features_is_stable(name):
    theta_error, fitted_error = accuracy.collinear_error(name, 5000)
    assert theta_error < 1e-4 and fitted_error < 1e-8


def test_a_verdict_needs_a_clear_difference():
    low, high = np.array([1.0, 2, 3]), np.array([4.0, 6, 7])
    assert thesis_figure.verdict(low, high) == "holds"
    assert "reversed" in thesis_figure.verdict(high, low)
    assert thesis_figure.verdict(low, low[::-1] + 0.5) == "no clear difference"


def test_the_fitted_exponent_of_a_square_root():
    assert growth.fitted_exponent([100, 400, 900], [30, 60, 90]) == pytest.approx(0.5)
