"""The `evaluate` verb. It needs no PyTorch."""

import os
from collections.abc import Sequence
from pathlib import Path

from popout.data.dataset import path_of
from popout.data.decoding import MAP_SUFFIXES
from popout.data.folders import real_path, stem_within, walk_results
from popout.data.pairing import pair
from popout.data.roles import without_photo_folders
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
    method has a subfolder for each set. `table` ends in .md, .csv or .tex.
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
    jobs, failures = [], []
    for truth in find_truth_sets(Path(masks)):
        failures += truth.problems
        if not truth.masks:
            continue
        for method, folder in zip(_method_names(folders), folders, strict=True):
            if truth.subfolder and not (folder / truth.subfolder).is_dir():
                failures.append(
                    f"{Path(masks, truth.subfolder)}: is not scored for {method}, which has no "
                    f"predictions in {folder / truth.subfolder}"
                )
            else:
                jobs.append((method, truth.name, _cases(folder / truth.subfolder, truth)))
    if not jobs:
        raise PopoutError(failures[-1])
    result = Evaluation([_score(*job, failures) for job in jobs], list(dict.fromkeys(failures)))
    if json is not None:
        write_json(Path(json), result.as_json())
    if table is not None:
        write_text(Path(table), result.as_text(Path(table).suffix.lower()))
    if report is not None:
        from popout.evaluation.report import write_report

        write_report(Path(report), result)
    return result


def _method_names(folders: list[Path]) -> list[str]:
    """Folder names, with as much of their paths as it takes to tell them apart."""
    places = [real_path(folder) for folder in folders]
    if len({place.name for place in places}) == len(set(places)):
        return [place.name for place in places]
    return [place.relative_to(os.path.commonpath(places)).as_posix() for place in places]


def _cases(predictions: Path, truth: TruthSet) -> list[Case]:
    files = walk_results(predictions, MAP_SUFFIXES)
    maps = [(stem_within(predictions, file), file) for file in files]
    stems = {stem: without_photo_folders(stem) for stem in truth.masks}
    found = pair(list(truth.masks), maps)
    if len(found.partners) < len(stems):  # maps of nested data sets lie in set/rgb/
        found = pair(list(stems.values()), [(without_photo_folders(s), f) for s, f in maps])
    else:
        stems = {stem: stem for stem in stems}
    if missing := [stem for stem in stems if stems[stem] not in found.partners]:
        raise PopoutError(
            f"{path_of(truth.masks[missing[0]][0])}: has no prediction in {predictions} "
            f"({len(missing)} of {len(stems)} are missing); predict them, or remove their masks"
        )
    if found.unpaired:
        say(f"{found.unpaired[0]}: has no mask and is not scored ({len(found.unpaired)} in all)")
    return [Case(stem, found.partners[stems[stem]], masks) for stem, masks in truth.masks.items()]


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
