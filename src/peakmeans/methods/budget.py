"""How much work the default fuzzy fit may do. It is counted, never timed, so that a seed gives one result."""

from dataclasses import dataclass

#: Turning a distance into a membership costs about this many multiply-adds, and the Python around a step this many.
MEMBERSHIP_COST, STEP_OVERHEAD = 16, 2e6
#: Multiply-adds that nobody notices: about a tenth of a second.
FREE_WORK = 1.2e9
#: Steps on the sample may cost as much as this many passes in all, provided that one step costs less than this
#: share of a pass. Otherwise the sample saves too little.
SAMPLE_PASSES, MAX_STEP_SHARE = 60, 0.1
#: A step of fewer multiply-adds than this may cost a larger share, since a pass then spends most of its time reading.
LIGHT_STEP, MAX_LIGHT_STEP_SHARE = 5e7, 0.3
#: The whole fit may cost this share of the textbook's `max_iter` passes, taken as at least the usual number.
TEXTBOOK_SHARE, USUAL_MAX_ITER = 0.5, 300


@dataclass(frozen=True)
class Budget:
    """The costs of a fit's steps and its allowances, all in passes over the rows."""

    #: What one step on the sample costs.
    step: float
    #: For all the steps on the sample.
    sample: float
    #: For those and the passes together.
    total: float

    @classmethod
    def of(cls, n_rows: int, sample_rows: int, n_features: int, n_clusters: int, max_iter: int) -> Budget:
        per_row = n_clusters * (n_features + MEMBERSHIP_COST)
        one_pass, one_step = (rows * per_row + STEP_OVERHEAD for rows in (n_rows, sample_rows))
        step, free = one_step / one_pass, FREE_WORK / one_pass
        pays = step < (MAX_LIGHT_STEP_SHARE if one_step < LIGHT_STEP else MAX_STEP_SHARE)
        sample = max(free, SAMPLE_PASSES if pays else 0)
        return cls(step, sample, max(2.5 * free, TEXTBOOK_SHARE * max(max_iter, USUAL_MAX_ITER)))

    def steps_left(self, steps_taken: int) -> int:
        """How many more steps the sample may take."""
        return int(self.sample / self.step) - steps_taken

    def is_out_of_budget(self, steps_taken: int, passes: int) -> bool:
        return steps_taken * self.step + passes >= self.total
