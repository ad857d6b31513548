"""The `evaluate` verb. It needs no PyTorch."""

import os
from collections.abc import Sequence
from pathlib import Path

from popout.data.dataset import path_of
from popout.data.decoding import MAP_SUFFIXES
from popout.data.folders import real_path, stem_within, walk_results
from popout.data.pairing import Pairing, pair
from popout.data.roles import Named, without_photo_folders
from popout.evaluation.metrics import MapScores, score_map
from popout.evaluation.results import Case, Evaluation, Scores, Tally
from popout.evaluation.truths import TruthSet, find_truth_sets
from popout.runtime.errors import PopoutError
from popout.runtime.files import write_json, write_text
from popout.runtime.jobs import attempt, cores, in_threads
from popout.runtime.progress import progress, say
from popout.runtime.settings import require_choice


def evaluate(
    predictions: str | Path | Sequence[str | Path],
    masks: str | Path,
    *,
    json: str | Path | None = None,
    table: str | Path | None = None,
    report: str | Path | None = None,
) -> Evaluation:
    """Scores one folder of saliency maps for each method against true masks.

    `masks` is a folder of masks, a data set, or a folder of data sets; in the last case each
    method has a subfolder for each set, and one that it lacks is a failure.
    `table` ends in .md, .csv or .tex.
    """
    folders = [
        Path(p) for p in ([predictions] if isinstance(predictions, str | Path) else predictions)
    ]
    for path, suffixes in (
        (json, [".json"]),
        (table, [".md", ".csv", ".tex"]),
        (report, [".html", ".htm"]),
    ):
        if path is not None:
            require_choice(Path(path).suffix.lower(), suffixes, f"ending of {path}:")
    jobs, failures = _plan(folders, Path(masks))
    result = Evaluation([_score(*job, failures) for job in jobs], list(dict.fromkeys(failures)))
    if json is not None:
        write_json(Path(json), result.as_json())
    if table is not None:
        write_text(Path(table), result.as_text(Path(table).suffix.lower()))
    if report is not None:
        from popout.evaluation.report import write_report

        write_report(Path(report), result)
    return result


def _plan(folders: list[Path], masks: Path) -> tuple[list[tuple[str, str, list[Case]]], list[str]]:
    """Each method and set with its cases, and a line for each set that cannot be scored."""
    jobs, failures = [], []
    for truth in find_truth_sets(masks):
        failures += truth.problems
        if not truth.masks:
            continue
        for method, folder in zip(_method_names(folders), folders, strict=True):
            predictions = folder / truth.subfolder
            if truth.subfolder and not predictions.is_dir():
                failures.append(
                    f"{masks / truth.subfolder}: is not scored for {method}, which has no "
                    f"predictions in {predictions}"
                )
            else:
                jobs.append((method, truth.name, _cases(predictions, truth)))
    if not jobs:
        raise PopoutError(failures[-1])
    return jobs, failures


def _method_names(folders: list[Path]) -> list[str]:
    """Folder names, with as much of their paths as it takes to tell them apart."""
    places = [real_path(folder) for folder in folders]
    if len({place.name for place in places}) == len(set(places)):
        return [place.name for place in places]
    return [place.relative_to(os.path.commonpath(places)).as_posix() for place in places]


def _cases(predictions: Path, truth: TruthSet) -> list[Case]:
    mirrored = {stem.partition("/")[0] for stem in truth.masks if "/" in stem}
    files = walk_results(predictions, MAP_SUFFIXES, mirrored)
    found = _pair_maps(list(truth.masks), [(stem_within(predictions, f), f) for f in files])
    if missing := [masks[0] for stem, masks in truth.masks.items() if stem not in found.partners]:
        raise PopoutError(
            f"{path_of(missing[0])}: has no prediction in {predictions} ({len(missing)} of "
            f"{len(truth.masks)} are missing); predict them, or remove their masks"
        )
    if found.unpaired:
        say(f"{found.unpaired[0]}: has no mask and is not scored ({len(found.unpaired)} in all)")
    return [Case(stem, found.partners[stem], masks) for stem, masks in truth.masks.items()]


def _pair_maps(stems: list[str], maps: Named) -> Pairing[Path]:
    """The maps of a data set within another lie in its rgb/, which its masks' names may lack."""
    found = pair(stems, maps)
    left = set(found.unpaired)
    waiting = {without_photo_folders(stem): stem for stem in stems if stem not in found.partners}
    rest = pair(list(waiting), [(without_photo_folders(s), f) for s, f in maps if f in left])
    partners = {waiting[short]: files for short, files in rest.partners.items()}
    return Pairing(found.partners | partners, rest.unpaired)


def _score(method: str, name: str, cases: list[Case], failures: list[str]) -> Scores:
    def score(case: Case) -> MapScores:
        prediction, truth = case.read()
        return score_map(prediction, truth.mask, truth.void)

    tally = Tally()
    with progress(f"Scoring {method}", len(cases)) as advance:
        for case, scores in zip(cases, in_threads(attempt(score), cases, cores()), strict=True):
            if isinstance(scores, PopoutError):
                failures.append(str(scores))
            else:
                tally.add(case, scores)
            advance()
    if not tally.cases:
        raise PopoutError(f"no map of {method} can be scored; the last fault is {failures[-1]}")
    return tally.finish(method, name)
