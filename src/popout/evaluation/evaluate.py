"""The `evaluate` verb. It needs no PyTorch."""

import os
from collections.abc import Sequence
from pathlib import Path

from popout.data.dataset import MAP_SUFFIXES, named_maps
from popout.data.layout import find_layout, is_mask_folder, require_dense
from popout.data.masks import read_map, read_mask
from popout.data.pairing import by_stem, list_files, only, pair
from popout.evaluation.metrics import MapScores, score_map
from popout.evaluation.results import Case, Evaluation, Scores, Tally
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
    jobs = [
        (method, name, _cases(folder / subfolder, truth))
        for name, subfolder, truth in _sets(Path(masks), folders)
        for method, folder in zip(_method_names(folders), folders, strict=True)
    ]
    failures: list[str] = []
    result = Evaluation([_score(*job, failures) for job in jobs], list(dict.fromkeys(failures)))
    if json is not None:
        write_json(Path(json), result.as_json())
    if table is not None:
        write_text(Path(table), result.as_text(Path(table).suffix.lower()))
    if report is not None:
        from popout.evaluation.report import write_report

        write_report(Path(report), result)
    return result


def _mask_folder(root: Path) -> Path | None:
    folder = find_layout(root).mask() or root
    return folder if list_files(folder, MAP_SUFFIXES) else None


def _sets(root: Path, methods: list[Path]) -> list[tuple[str, str, Path]]:
    """Each set's name, its subfolder within a method's folder, and its masks."""
    if folder := _mask_folder(root):
        place = root.resolve()
        return [((place.parent if is_mask_folder(place) else place).name, "", folder)]
    predicted = [
        f
        for f in sorted(root.iterdir())
        if f.is_dir() and any((m / f.name).is_dir() for m in methods)
    ]
    sets = [(f.name, f.name, folder) for f in predicted if (folder := _mask_folder(f))]
    if not sets:
        raise PopoutError(
            f"{root}: holds no masks, nor a set that the predictions have a subfolder for"
        )
    return sets


def _method_names(folders: list[Path]) -> list[str]:
    """Folder names, with as much of their paths as it takes to tell them apart."""
    places = [folder.resolve() for folder in folders]
    if len({place.name for place in places}) == len(set(places)):
        return [place.name for place in places]
    return [place.relative_to(os.path.commonpath(places)).as_posix() for place in places]


def _cases(predictions: Path, masks: Path) -> list[Case]:
    require_dense(masks)
    truths = by_stem(list_files(masks, MAP_SUFFIXES))
    found = pair(list(truths), named_maps(predictions))
    if missing := [files[0] for stem, files in truths.items() if stem not in found.partners]:
        raise PopoutError(
            f"{missing[0]}: has no prediction in {predictions} ({len(missing)} of {len(truths)} "
            "are missing); predict them, or remove their masks"
        )
    if found.unpaired:
        say(f"{found.unpaired[0]}: has no mask and is not scored ({len(found.unpaired)} in all)")
    return [Case(found.partners[stem], files) for stem, files in truths.items()]


def _score(method: str, name: str, cases: list[Case], failures: list[str]) -> Scores:
    def score(case: Case) -> MapScores:
        return score_map(read_map(only(case.predictions)), read_mask(only(case.masks)))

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
