"""A method as the fitting code knows it: a few named steps."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, ClassVar, NamedTuple

from numpy.typing import NDArray

from peakmeans.checks import check_choice, check_count, check_tolerance
from peakmeans.features.limits import MAX_CENTER_VALUES
from peakmeans.features.survey import Survey
from peakmeans.methods.loop import Geometry, Iteration, Rule, State
from peakmeans.methods.model import Model
from peakmeans.statistics.sample import Sample

#: Objectives this close differ only by rounding, which must not decide among restarts.
SAME_OPTIMUM = 1e-6


@dataclass(eq=False)
class Restart:
    """One fit from one set of initial centres. Several may share each pass."""

    survey: Survey
    #: In the metric's space.
    initial_centers: NDArray
    #: The name of the start that chose them.
    start_name: str
    seed: int
    #: They come from the default search, so the fit need not keep to the textbook's iterates.
    automatic: bool = False
    #: Its number among the restarts that share the passes, and their count.
    slot: tuple[int, int] = (0, 1)
    #: Settings that the method chose for it, such as m.
    chosen: dict[str, Any] = field(default_factory=dict)
    #: Whether to stop early, because the fit will be made again with other settings.
    is_futile: Callable[[], bool] = lambda: False
    #: Called before each pass, for a checkpoint.
    before_pass: Callable[[State], None] = lambda state: None
    #: Of every row, with -1 for those skipped, if the rows are in memory and the last pass happened to give them.
    labels: NDArray | None = None
    #: Other initial centres, in the metric's space, which the sample could not show to be worse.
    rivals: Sequence[NDArray] = ()
    state: State = field(init=False)

    def __post_init__(self) -> None:
        self.state = State(self.initial_centers)

    @property
    def geometry(self) -> Geometry:
        return Geometry.of(self.survey)

    @property
    def n_clusters(self) -> int:
        return len(self.initial_centers)

    @property
    def objective(self) -> float:
        """At the final centres, in the metric's space."""
        assert self.state.totals is not None
        return self.state.totals.objective


def best_of_each_k(restarts: Sequence[Restart]) -> list[Restart]:
    """For each number of clusters, the first restart that reached the best optimum."""
    best: dict[int, Restart] = {}
    for restart in restarts:
        lowest = best.setdefault(restart.n_clusters, restart).objective
        if restart.objective < lowest - SAME_OPTIMUM * abs(lowest):
            best[restart.n_clusters] = restart
    return list(best.values())


class Loop(NamedTuple):
    """The arguments of `iterate` that a method decides."""

    iteration: Iteration
    rule: Rule
    look_ahead: bool = False


@dataclass(frozen=True)
class Method(ABC):
    """A method and its settings. Each field is the estimator's parameter of that name."""

    #: What a fit gives.
    model: ClassVar[type[Model]]
    #: The value of `algorithm` for the plain loop, with one pass for each iteration.
    textbook: ClassVar[str] = "textbook"
    #: Its totals are those of the rows nearest each centre, so they also give the inertia and the cluster sizes.
    hard: ClassVar[bool] = False
    #: The most clusters × features.
    max_center_values: ClassVar[int] = MAX_CENTER_VALUES

    max_iter: int = 300
    tol: float = 1e-4
    algorithm: str = "auto"

    def __post_init__(self) -> None:
        check_count("max_iter", self.max_iter)
        check_tolerance(self.tol)
        check_choice("algorithm", self.algorithm, ("auto", self.textbook))

    def check_problem(self, n_features: int, n_clusters: int, metric: Any) -> None:  # noqa: B027
        """Refuse what the method cannot fit, before any pass. `n_clusters` counts those of all the restarts."""

    @abstractmethod
    def loop(self, restart: Restart) -> Loop:
        """How to go on from `restart.state`, which may have come from a checkpoint."""

    def own_start(self, survey: Survey, n_clusters: int, seed: int) -> tuple[NDArray, str] | None:
        """Centres in the metric's space and a name, where the method has a better way than the default search."""
        return None

    def chose_start(self, restart: Restart) -> bool:
        """Whether the restart began from `own_start`."""
        return False

    def first_centers(self, restart: Restart, sample: Sample) -> NDArray:
        """Where the first pass is made. Work on the sample may bring it nearer to the end."""
        return restart.initial_centers

    def solve(self, restarts: Sequence[Restart], run_all: Callable[[], None]) -> None:
        """`run_all` takes every restart from its initial centres to its end. A method may need it more than once."""
        run_all()

    def refine(self, restarts: Sequence[Restart], run_all: Callable[[], None]) -> None:  # noqa: B027
        """A second stage, if the method has one, for the best finished restart of each k."""

    def parameters(self, restart: Restart) -> dict[str, Any]:
        """The fields of the finished restart's model, other than the schema and the centres."""
        return {}
