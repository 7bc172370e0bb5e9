"""Ways to choose starting centres."""

from typing import Any

from peakmeans.errors import InputError
from peakmeans.init.aldaoud import AlDaoud
from peakmeans.init.auto import Auto
from peakmeans.init.base import Start
from peakmeans.init.elagha import ElAgha
from peakmeans.init.given import Given
from peakmeans.init.grid_block import GridBlock
from peakmeans.init.inofrep import InoFrep
from peakmeans.init.mountain import Mountain
from peakmeans.init.parallel import KMeansParallel
from peakmeans.init.plusplus import KMeansPlusPlus
from peakmeans.init.random import Random
from peakmeans.init.subtractive import Subtractive

__all__ = [
    "AlDaoud",
    "Auto",
    "ElAgha",
    "Given",
    "GridBlock",
    "InoFrep",
    "KMeansParallel",
    "KMeansPlusPlus",
    "Mountain",
    "Random",
    "Start",
    "Subtractive",
]

STARTS: dict[str, type[Start]] = {
    start.name: start
    for start in (
        Auto,
        InoFrep,
        ElAgha,
        AlDaoud,
        KMeansPlusPlus,
        KMeansParallel,
        Random,
        Subtractive,
        Mountain,
        GridBlock,
    )
}


def as_start(init: Any) -> Start:
    """The start that a value of `init=` stands for."""
    if isinstance(init, Start):
        return init
    if not isinstance(init, str):
        return Given(init)
    if init.lower() not in STARTS:
        raise InputError(f"init={init!r} is unknown. Choose one of {', '.join(STARTS)}, or give the centres.")
    return STARTS[init.lower()]()
