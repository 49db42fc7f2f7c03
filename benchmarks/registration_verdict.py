"""Fit the verdict's weights, and score them on patients that were left out of the fit.

`python -m benchmarks.registration_verdict CACHE.jsonl` registers each trial once, which takes about twelve
minutes, and keeps its measurements in that file. Copy the printed weights to registration/verdict.py.
"""

import json
import sys
import zlib
from pathlib import Path

import numpy as np
from scipy.optimize import minimize
from scipy.special import expit

from benchmarks.registration_trials import FOLDS, UNMEASURED, plan
from medmeld.registration import evidence, verdict
from medmeld.registration.candidates import candidates
from medmeld.registration.pair import ScanPair

COVERAGE = 0.95
SPOTS, SPOT_RADIUS_MM = 10, 12  # places at which errors are taken, besides the tumour
TUMOUR_WEIGHT = 4  # in spots
ROUNDING_MM = 0.2  # smaller errors count alike
RIDGE = 0.003  # keeps the log odds finite where the trials are told apart entirely


def measure(trial, random):
    """For each search until one is right: its clues, and its lengths and true error over the body and at places."""
    pair, searches = ScanPair(trial.fixed, trial.moving), []
    for candidate in candidates(pair, ["likely", "unlikely"], deforms=pair.may_be_deformed):
        search = {"clues": evidence.clues(pair, candidate), "is_outdone": bool(candidate.finding.is_outdone_by_mirror)}
        places = evidence.places_of(pair, candidate.transform)
        lengths = evidence.lengths(pair, candidate, places)
        is_known = trial.truth not in (None, UNMEASURED)
        errors = places.distances_mm(candidate.transform, trial.truth if is_known else candidate.transform)
        search["is_mismatch"] = trial.truth is None or bool(
            errors[places.in_body].mean() > verdict.MOST_DEFORMED_ERROR_MM
        )
        parts = [places.in_body, *spots(trial, places, random)]
        search["lengths"] = [evidence.means(lengths, part) for part in parts]
        search["errors"] = [float(errors[part].mean()) for part in parts] if is_known else None
        searches.append(search)
        if not search["is_mismatch"]:
            break
    return searches


def spots(trial, places, random):
    """Which places lie in the tumour, if there is one, and in each of some balls around points of the body."""
    if trial.points is not None:
        cells = np.rint(places.grid.to_voxels(trial.points)).astype(int).T
        yield np.isin(np.arange(places.grid.size), np.ravel_multi_index(cells, places.grid.shape, mode="clip"))
    for centre in random.choice(places.body_points, SPOTS):
        yield places.in_body & (np.linalg.norm(places.points - centre, axis=1) <= SPOT_RADIUS_MM)


def gather(cache):
    done = {row["name"]: row for row in map(json.loads, cache.read_text().splitlines())} if cache.exists() else {}
    for number, (group, make, patients, count) in enumerate(plan()):
        for (index, patient), repeat in ((each, repeat) for each in enumerate(patients) for repeat in range(count)):
            if (name := f"{number} {patient} {repeat}") not in done:
                random = np.random.default_rng(zlib.crc32(name.encode()))
                trial = make(patient, random)
                facts = {"group": group, "fold": index % FOLDS, "has_tumour": trial.points is not None}
                done[name] = {"name": name, **facts, "searches": measure(trial, random)}
                with cache.open("a") as file:
                    print(json.dumps(done[name], default=float), file=file)
    return list(done.values())


def fit_log_odds(rows):
    """Logistic regression."""
    searches = [search for row in rows for search in row["searches"] if not search["is_outdone"]]
    clues, is_mismatch = (np.array([search[key] for search in searches]) for key in ("clues", "is_mismatch"))

    def loss(weights):
        odds = clues @ weights
        value = (np.logaddexp(0, odds) - is_mismatch * odds).sum() + RIDGE * weights @ weights
        return value, clues.T @ (expit(odds) - is_mismatch) + 2 * RIDGE * weights

    return minimize(loss, np.zeros(clues.shape[1]), jac=True).x


def fit_error(rows, parts):
    """Quantile regression on a logarithmic scale, so that a head counts as much as a limb. No weight is negative."""
    samples = [
        (lengths, error, TUMOUR_WEIGHT if row["has_tumour"] and index == 1 else 1)
        for row in rows
        if (last := row["searches"][-1])["errors"] and not last["is_mismatch"]
        for index, (lengths, error) in list(enumerate(zip(last["lengths"], last["errors"], strict=True)))[parts]
    ]
    lengths, errors, counts = map(np.array, zip(*samples, strict=True))

    def loss(roots):
        stated = lengths @ roots**2 + ROUNDING_MM
        excess = np.log((errors + ROUNDING_MM) / stated)
        slopes = counts * np.where(excess > 0, COVERAGE, COVERAGE - 1)
        return slopes @ excess, -2 * roots * ((slopes / stated) @ lengths)

    return minimize(loss, np.ones(lengths.shape[1]), jac=True).x ** 2


def fit(rows):
    """The mean over the body gets one factor only. Weights of its own score no better, and differ from fold to fold."""
    weights, lasts = fit_error(rows, slice(1, None)), (row["searches"][-1] for row in rows)
    right = [last for last in lasts if last["errors"] and not last["is_mismatch"]]
    return {
        "LOG_ODDS": verdict.Clues(*fit_log_odds(rows)),
        "WEIGHTS": verdict.Lengths(*weights),
        "MEAN_SHARE": np.quantile(
            [last["errors"][0] / np.dot(last["lengths"][0], weights) for last in right], COVERAGE
        ),
    }


def outcome(row, weights):
    """What auto would make of a trial with no frame of reference: a count for each column of the table."""
    for search in row["searches"]:
        chance = 1 if search["is_outdone"] else expit(np.dot(search["clues"], weights["LOG_ODDS"]))
        if chance <= verdict.DOUBTFUL_MISMATCH:
            break
    stated = np.dot(search["lengths"], weights["WEIGHTS"])
    stated[0] *= weights["MEAN_SHARE"]
    doubtful_mm, most_mm = verdict.DOUBTFUL_ERROR_MM, verdict.MOST_ERROR_MM
    if verdict.Lengths(*search["lengths"][0]).bend:
        doubtful_mm, most_mm = verdict.DOUBTFUL_DEFORMED_ERROR_MM, verdict.MOST_DEFORMED_ERROR_MM
    if chance > verdict.MOST_MISMATCH or stated[0] > most_mm:
        return {"Refused": 1}
    counts = {"Written": 1, "Doubtful": chance > verdict.DOUBTFUL_MISMATCH or stated[0] > doubtful_mm}
    if search["errors"] is None:
        return counts | {"Wrong": search["is_mismatch"]}
    is_within = np.less_equal(search["errors"], np.add(stated, ROUNDING_MM))
    worst_mm = max(search["errors"][: 1 + row["has_tumour"]])
    return counts | {
        "Wrong": worst_mm > verdict.MOST_ERROR_MM,
        "Mean within": is_within[0],
        "Places within": is_within[1:].mean(),
    }


def main(cache):
    rows = gather(cache)
    for name, weights in fit(rows).items():
        print(name, "=", *getattr(weights, "_fields", ()), np.round(weights, 3))
    without = [fit([row for row in rows if row["fold"] != fold]) for fold in range(FOLDS)]
    columns = ("Written", "Refused", "Doubtful", "Wrong", "Mean within", "Places within")
    print(f"\n| Trials | {' | '.join(columns)} |\n|{'---|' * (len(columns) + 1)}")
    for group in dict.fromkeys(row["group"] for row in rows):
        outcomes = [outcome(row, without[row["fold"]]) for row in rows if row["group"] == group]
        values = [[each[column] for each in outcomes if column in each] for column in columns]
        cells = [
            *(str(sum(each)) for each in values[:4]),
            *(f"{np.mean(each):.0%}" if each else "" for each in values[4:]),
        ]
        print(f"| {group} | {' | '.join(cells)} |")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
