"""What was dropped, of how much, and against which limit."""

from dataclasses import dataclass
from fractions import Fraction

from spa_jupyter.model.failures import GroupData
from spa_jupyter.model.options import NO_LIMIT
from spa_jupyter.model.quantities import counted


@dataclass(frozen=True)
class Loss:
    """One action's dropped records, or one of its stages', against a limit."""

    action: str
    where: str
    """Where the action was called, such as "cell 4 line 2"."""
    count: int
    total: int
    threshold: float
    exact: bool = True
    """False if Spark may have evaluated a row twice, and these are counts of calls."""
    stage: str | None = None
    """Set if these are the figures of one later stage, which is further over than the whole."""
    commonest: str = ""
    """Such as "ValueError in parse, cell 4 line 7 (398 records)"."""
    batch: int | None = None
    worst_stage: float = 0.0
    """The highest percentage of any later stage, which a limit must allow too."""

    @property
    def percent(self) -> float:
        return 100 * self.count / self.total if self.total else 100.0 * bool(self.count)

    @property
    def over(self) -> bool:
        # In floats, 7 of 100 is over 7%. And a flatMap can make more errors than records.
        allowed = Fraction(str(self.threshold)) * self.total / 100
        return self.threshold < NO_LIMIT and self.count > allowed

    @property
    def figures(self) -> str:
        """Such as "412 of 20,000 records"."""
        noun = "record" if self.exact else "UDF call"
        figures = f"{self.count:,} of {counted(self.total, noun)}"
        if self.count > self.total:  # a flatMap made several of each
            figures = figures.replace(" of ", " values from ")
        figures += "" if self.batch is None else f" of batch {self.batch}"
        return f"{figures} entering {self.stage}" if self.stage else figures

    @property
    def share(self) -> str:
        """Such as "2.06%", with as many digits as it takes to differ from the limit."""
        for digits in range(3, 17):
            text = f"{self.percent:.{digits}g}"
            if not self.over or float(text) > self.threshold:
                break
        return f"{float(text):.12f}".rstrip("0").rstrip(".") + "%"

    @property
    def sentence(self) -> str:
        """What every action that drops records says."""
        why = f" Most common: {self.commonest}." if self.commonest else ""
        return f"{self.action} ignored {self.figures} ({self.share}).{why}"


@dataclass(frozen=True)
class IgnoredData:
    """Over all of a run's actions; a recomputed record counts once."""

    count: int = 0
    total: int = 0
    exact: bool = True
    groups: tuple[GroupData, ...] = ()
    """By cause, largest first. In plain ignore mode a member holds only its record."""
    losses: tuple[Loss, ...] = ()
    """One for each action that dropped records, oldest first."""
