"""Cross-validation and bootstraps that repeat a whole method, selection included."""

from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import TypeVar

import numpy as np
from joblib import cpu_count

from lobewise.fitting.classifier import Fitted, Procedure
from lobewise.fitting.cohort import FOLDS, Cohort, Flags, Floats, Indices, assign_folds
from lobewise.fitting.options import Track, silently
from lobewise.fitting.roc import auc
from lobewise.fitting.wu import fit_forest

Job = TypeVar("Job")
Result = TypeVar("Result")

MAX_THREADS = 4  # About a third of the work holds the GIL, so more would only wait.


@dataclass(frozen=True)
class HeldOut:
    """For each repeat and patient, the probability and the call of a model that never saw them."""

    probability: Floats
    called: Flags


@dataclass(frozen=True)
class Bootstrap:
    """Mean AUCs on the drawn patients and on the rest, and how often each column was selected."""

    count: int
    training_auc: float
    out_of_bag_auc: float
    frequency: dict[int, float]

    @property
    def optimism(self) -> float:
        return self.training_auc - self.out_of_bag_auc


@dataclass(frozen=True)
class Resampler:
    """Every draw follows from the seed alone, so results do not depend on the number of threads."""

    seed: int
    track: Track = silently

    def rng(self, *job: int) -> np.random.Generator:
        return np.random.default_rng([self.seed, len(job), *job])

    def folds(self, cohort: Cohort, repeat: int) -> Indices:
        return assign_folds(cohort, np.arange(len(cohort)), self.rng(0, repeat))

    def _each(self, work: Callable[[Job], Result], jobs: Sequence[Job], what: str) -> list[Result]:
        with ThreadPoolExecutor(min(cpu_count(), MAX_THREADS)) as pool:
            results: Iterator[Result] = pool.map(work, jobs)
            try:
                return list(self.track(results, what, len(jobs)))
            finally:
                pool.shutdown(cancel_futures=True)  # Ctrl-C need not wait for the whole queue.

    def cross_validate(
        self, cohort: Cohort, procedure: Procedure, repeats: int, what: str
    ) -> dict[str, HeldOut]:
        folds = [self.folds(cohort, repeat) for repeat in range(repeats)]
        jobs = [(repeat, fold) for repeat in range(repeats) for fold in range(FOLDS)]

        def hold_out(job: tuple[int, int]) -> dict[str, tuple[Floats, float]]:
            test = folds[job[0]] == job[1]
            models = procedure(cohort, np.flatnonzero(~test), self.rng(1, *job))
            return {name: (m.predict(cohort.values[test]), m.cutoff) for name, m in models.items()}

        results = self._each(hold_out, jobs, what)
        held_out = {}
        for name in results[0]:
            probability, cutoff = np.empty((2, repeats, len(cohort)))
            for (repeat, fold), result in zip(jobs, results, strict=True):
                test = folds[repeat] == fold
                probability[repeat, test], cutoff[repeat, test] = result[name]
            held_out[name] = HeldOut(probability, probability >= cutoff)
        return held_out

    def leave_sites_out(self, cohort: Cohort, procedure: Procedure, what: str) -> dict[str, Floats]:
        """Each patient's probabilities by models of the other sites; NaN if those are too few."""
        sites = np.array(cohort.sites)
        tests = [sites == site for site in sorted(set(cohort.sites))]
        tests = [t for t in tests if np.bincount(cohort.positive[~t], minlength=2).min() >= FOLDS]

        def hold_out(job: int) -> dict[str, Floats]:
            models = procedure(cohort, np.flatnonzero(~tests[job]), self.rng(5, job))
            return {name: m.predict(cohort.values[tests[job]]) for name, m in models.items()}

        held_out: dict[str, Floats] = {}
        for test, result in zip(tests, self._each(hold_out, range(len(tests)), what), strict=True):
            for name, probability in result.items():
                held_out.setdefault(name, np.full(len(cohort), np.nan))[test] = probability
        return held_out

    def cross_validate_images(self, cohort: Cohort, what: str) -> HeldOut:
        """Wu's forest on single images, all of a patient's in that patient's fold."""
        assert cohort.images is not None
        values, patient = cohort.images.values, cohort.images.patient
        folds, positive = self.folds(cohort, 0)[patient], cohort.positive[patient]

        def hold_out(fold: int) -> Floats:
            train, columns = folds != fold, np.arange(values.shape[1])
            forest = fit_forest(values[train], positive[train], columns, self.rng(2, fold))
            return forest.predict(values[~train])

        probability = np.empty((1, len(patient)))
        for fold, result in enumerate(self._each(hold_out, range(FOLDS), what)):
            probability[0, folds == fold] = result
        # The majority vote: out-of-bag images have seen their patient, so they give no cut-off.
        return HeldOut(probability, probability >= 0.5)

    def split(self, cohort: Cohort, procedure: Procedure) -> tuple[Indices, Mapping[str, Fitted]]:
        """Schuster's stratified 80/20 split: the held-out rows, and the models of the rest."""
        test = self.folds(cohort, 0) == 0
        return np.flatnonzero(test), procedure(cohort, np.flatnonzero(~test), self.rng(1, 0, 0))

    def bootstrap(
        self, cohort: Cohort, procedure: Procedure, count: int, what: str
    ) -> dict[str, Bootstrap]:
        """Huang's bootstrap, drawn within each class so that neither can go missing."""
        classes = np.flatnonzero(cohort.positive), np.flatnonzero(~cohort.positive)

        def draw(number: int) -> dict[str, tuple[float, float, Indices]]:
            rng = self.rng(3, number)
            rows = np.concatenate([rng.choice(members, len(members)) for members in classes])
            rest = np.bincount(rows, minlength=len(cohort)) == 0
            result = {}
            for name, model in procedure(cohort, rows, rng).items():
                scores = model.predict(cohort.values)
                aucs = [auc(cohort.positive[part], scores[part]) for part in (rows, rest)]
                result[name] = (aucs[0], aucs[1], model.columns)
            return result

        draws = self._each(draw, range(count), what) if count else []
        summary = {}
        for name in draws[0] if draws else ():
            training, out_of_bag, columns = zip(*(result[name] for result in draws), strict=True)
            if np.isfinite(out_of_bag).any():
                selected = Counter(np.concatenate(columns).tolist()).most_common()
                frequency = {column: times / count for column, times in selected}
                means = float(np.mean(training)), float(np.nanmean(out_of_bag))
                summary[name] = Bootstrap(count, *means, frequency)
        return summary
