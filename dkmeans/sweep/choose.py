"""A sweep, and then the fit at the k that it recommends."""

from dkmeans.errors import SettingsError
from dkmeans.fitting.fit import Fit, fit_job
from dkmeans.fitting.job import Job
from dkmeans.fitting.settings import Settings
from dkmeans.fitting.sweep_settings import SweepSettings
from dkmeans.sweep.drive import run_sweep, seeded
from dkmeans.sweep.results import Gap, gap_of


def measure_gap(job: Job, settings: Settings, asked: SweepSettings) -> Gap:
    return gap_of(run_sweep(job, seeded(job, settings), asked), asked)


def choose_and_fit(job: Job, settings: Settings, asked: SweepSettings) -> tuple[Gap, Settings, Fit]:
    """Also returns the settings of the fit, with their k and seed."""
    if not isinstance(settings.init, str):
        raise SettingsError("Starting centres fix k, so it cannot be chosen too.")
    settings = seeded(job, settings)
    if job.run is not None:
        job.run.chooses_k = True
        job.run.claim(settings)  # So that a fit in the way is refused before the sweep.
    gap = measure_gap(job, settings, asked)
    settings = settings.model_copy(update={"n_clusters": gap.verdict.k})
    return gap, settings, fit_job(job, settings)
