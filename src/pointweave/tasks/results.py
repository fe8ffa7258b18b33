"""What all predictions have in common."""

from dataclasses import dataclass, field

from pointweave.config.terms import Label
from pointweave.errors import PointweaveError
from pointweave.report.plots import Plot, case_plot
from pointweave.report.records import Case


@dataclass(frozen=True, eq=False, kw_only=True)
class Prediction:
    case: Case | None = field(default=None, repr=False)  # A few thousand of the points, to draw.
    classes: tuple[str, ...] = field(default=(), repr=False)
    class_labels: tuple[Label, ...] = field(default=(), repr=False)  # They choose the classes' colours.

    def plot(self) -> Plot:
        """What `pw.show` and a notebook draw."""
        if self.case is None:
            raise PointweaveError("this prediction holds no cloud to draw")
        return case_plot(self.case, self.classes, self.class_labels or range(len(self.classes)))

    def _repr_html_(self) -> str | None:
        from pointweave.report.rendering import notebook_frame  # Predicting does not wait for Jinja.

        return None if self.case is None else notebook_frame(self.plot())
