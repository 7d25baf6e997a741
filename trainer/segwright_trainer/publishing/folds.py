"""Cross-validation: each fold is trained and scored alone, and then one model is made of them.

That model is their ensemble, or else fold 0's network. Either way its scores are pooled over every
fold's own patients, so that no score is chosen for being good.
"""

import re
import shutil
import tempfile
from collections import Counter
from collections.abc import Sequence
from datetime import UTC, datetime
from pathlib import Path
from statistics import fmean
from typing import NamedTuple, Self, get_args

import onnx

from segwright_inference.graphs.ensemble import ensemble_graph
from segwright_shared.datasets.dataset import Dataset
from segwright_shared.geometry.volume import Volume
from segwright_shared.io.masks.mask import Mask
from segwright_shared.io.nifti import write_nifti
from segwright_shared.labels import values_by_name
from segwright_shared.models.card import ModelCard, Provenance
from segwright_shared.models.files import cpu_graph, half_graphs
from segwright_shared.models.inference_config import InferenceConfig
from segwright_shared.models.scores import UNLEARNT_DICE, Estimate, ParentScores, Scores, SplitName
from segwright_shared.queue.work import Work
from segwright_shared.records import StoredRecord
from segwright_shared.spreadsheets import write_csv
from segwright_shared.training.tasks import Pooling, Publication, PublicationResult, Trained
from segwright_shared.workspace.paths import (
    CARD,
    CPU_ONNX,
    FOLD_MODEL,
    FOLD_SCORES,
    FOLD_TRIAL,
    ONNX,
    OUT_OF_FOLD,
    OUT_OF_FOLD_SCORES,
    TRAINED,
    WEIGHTS,
    WORST_CASES,
)
from segwright_trainer.publishing.card import limits_of
from segwright_trainer.publishing.evaluation import PICTURES, Evaluated, calibration_of
from segwright_trainer.publishing.publication import FinalTraining
from segwright_trainer.publishing.scoring import ScoredCase, summarise

ENSEMBLE_NOTE = (
    "It is the average of {} networks, one for each fold. The scores are of single networks, since "
    "no patient is new to them all."
)
SINGLE_NOTE = "It is the network of fold 0. The scores are pooled over all {} folds' networks."


class FoldScores(StoredRecord):
    cases: list[ScoredCase]


class Fold(NamedTuple):
    files: Path
    card: ModelCard
    cases: list[ScoredCase]

    @classmethod
    def read(cls, trial: Path) -> Self:
        files = trial / FOLD_MODEL
        return cls(files, ModelCard.read(files / CARD), FoldScores.read(trial / FOLD_SCORES).cases)


def train_fold(request: Publication, work: Work) -> Trained:
    """Its model stays in the trial's folder, and its masks go to the search's."""
    scored, files = [], work.folder / FOLD_MODEL

    def keep(scores: ScoredCase, mask: Volume) -> None:
        scored.append(scores)
        named = Mask.of(mask, values_by_name(request.plan.method.scored_labels))
        write_nifti(named, work.folder.parents[1] / OUT_OF_FOLD / _mask_file(scores.case.id))

    shutil.rmtree(files, ignore_errors=True)
    FinalTraining(request, work).train_and_score(files, keep).write(files / CARD)
    FoldScores(cases=scored).write(work.folder / FOLD_SCORES)
    return Trained.read(work.folder / TRAINED)


def pool_and_publish(request: Pooling, work: Work) -> PublicationResult:
    final = FinalTraining(request, work)
    folds = [Fold.read(work.folder.with_name(FOLD_TRIAL.format(n))) for n in range(request.folds)]
    members = folds if request.ensemble else folds[:1]
    if (model := final.already_published()) is None:
        write_csv(_rows(folds), work.folder.parents[1] / OUT_OF_FOLD / OUT_OF_FOLD_SCORES)
        with tempfile.TemporaryDirectory() as folder:
            files, parent = Path(folder), final.parent.card if final.parent else None
            _write_graphs([fold.files / ONNX for fold in members], files / ONNX)
            shutil.copyfile(folds[0].files / WEIGHTS, files / WEIGHTS)
            card = _card(folds, members, final.session.dataset, parent)
            _copy_worst_pictures(folds, card.scores, files / WORST_CASES)
            model = final.publish(card.replace(size_bytes=(files / ONNX).stat().st_size), files)
    return final.promote(model)


def _mask_file(case_id: str) -> Path:
    """An id is the user's text, and may name a site's folder before the case."""
    parts = (re.sub(r"^\.|\0", "_", part) or "_" for part in case_id.split("/"))
    return Path("/".join(parts) + ".nii.gz")


def _rows(folds: Sequence[Fold]) -> list[dict[str, object]]:
    return [
        {"case": each.case.id, "patient": each.case.patient, "fold": number, "dice": each.mean_dice}
        | {
            f"{name}_{metric}": value
            for name, score in each.labels.items()
            for metric, value in score._asdict().items()
        }
        for number, fold in enumerate(folds)
        for each in fold.cases
    ]


def _write_graphs(members: Sequence[Path], path: Path) -> None:
    """Each copy of the graph, for a CPU or a GPU, is made of the members' own."""
    sources = {path.name: list(members)}
    if (on_cpu := list(map(cpu_graph, members))) != members:
        sources[CPU_ONNX] = on_cpu
    for half in half_graphs(members[0]).values():
        halves = [member.with_name(half.name) for member in members]
        if all(map(Path.exists, halves)):
            sources[half.name] = halves
    path.parent.mkdir()
    for name, paths in sources.items():
        onnx.save(ensemble_graph(paths) if paths[1:] else onnx.load(paths[0]), path.with_name(name))


def _card(
    folds: Sequence[Fold], members: Sequence[Fold], dataset: Dataset, parent: ModelCard | None
) -> ModelCard:
    cards = [fold.card for fold in members]
    first, config, training = cards[0], _agreed_config(cards), _provenance(cards, dataset)
    # Folds whose patients a parent had all seen would flatter the others.
    split = min((fold.card.scores.split for fold in folds), key=get_args(SplitName).index)
    fair = [fold for fold in folds if fold.card.scores.split == split]
    scored = [each for fold in fair for each in fold.cases]
    scores = summarise(scored, config, split).replace(
        folds=[fold.card.scores.dice.mean for fold in fair],
        unlearnt=_unlearnt(fair, config),
        parent=_parent_scores(fair),
        seconds_per_case=round(sum(card.scores.seconds_per_case for card in cards), 3),
    )
    evaluated = Evaluated(config, scores, calibration_of(scored, split))
    seen = set(training.seen)
    note = (ENSEMBLE_NOTE if members[1:] else SINGLE_NOTE).format(len(folds))
    return first.replace(
        created=datetime.now(UTC),
        method=config,
        parameters=sum(card.parameters for card in cards),
        macs_per_voxel=sum(card.macs_per_voxel for card in cards),
        scores=scores,
        limits=limits_of(
            [case for case in dataset.cases if case.digest in seen], evaluated, parent
        ),
        training=training,
        notes=(note, *dict.fromkeys(text for card in cards for text in card.notes)),
    )


def _agreed_config(cards: Sequence[ModelCard]) -> InferenceConfig:
    """The steps that most folds chose. It counts as int8 if any member is."""
    ((config, _),) = Counter(x.method.replace(precision="float32") for x in cards).most_common(1)
    return config.replace(precision=max(card.method.precision for card in cards))


def _provenance(cards: Sequence[ModelCard], dataset: Dataset) -> Provenance:
    """Steps and seconds stay those of one network."""
    own = [card.training for card in cards]
    seen = {digest for each in own for digest in each.seen}
    learnt = {digest for each in own for digest in set(each.seen) - set(each.validated)}
    return own[0].replace(
        networks=len(own),
        patients=len({case.patient for case in dataset.cases if case.digest in learnt}),
        seen=sorted(seen),
        validated=sorted(seen - learnt),
    )


def _unlearnt(folds: Sequence[Fold], config: InferenceConfig) -> list[str]:
    """Of a label that no scored case has, each fold has already judged."""
    names = []
    for label in config.scored_labels:
        cases = (each for fold in folds for each in fold.cases if each.case.has(label))
        dices = [each.labels[label.name].dice for each in cases]
        is_missed = all(label.name in fold.card.scores.unlearnt for fold in folds)
        if fmean(dices) < UNLEARNT_DICE if dices else is_missed:
            names.append(label.name)
    return names


def _parent_scores(folds: Sequence[Fold]) -> ParentScores | None:
    parents = [(parent, len(fold.cases)) for fold in folds if (parent := fold.card.scores.parent)]
    if not parents:
        return None

    def pooled(dices: list[tuple[float, int]]) -> float:
        return round(fmean([dice for dice, _ in dices], [count for _, count in dices]), 4)

    return ParentScores(
        model=parents[0][0].model,
        dice=Estimate(mean=pooled([(each.dice.mean, count) for each, count in parents])),
        labels={
            name: pooled([(x.labels[name], count) for x, count in parents if name in x.labels])
            for name in dict.fromkeys(name for each, _ in parents for name in each.labels)
        },
    )


def _copy_worst_pictures(folds: Sequence[Fold], scores: Scores, target: Path) -> None:
    pictures = {
        each.case: fold.files / WORST_CASES / f"{rank}.png"
        for fold in folds
        for rank, each in enumerate(fold.card.scores.cases)
    }
    target.mkdir()
    for rank, each in enumerate(scores.cases[:PICTURES]):
        shutil.copyfile(pictures[each.case], target / f"{rank}.png")
