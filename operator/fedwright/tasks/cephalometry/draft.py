"""Drafting a spec for cephalograms, from their landmarks or their skeletal classes."""

from fedwright.api.resources.task import Task
from fedwright.common.errors import SiteError
from fedwright.data.tables.columns import Table
from fedwright.draft.survey import Survey
from fedwright.draft.writer import DATA, TASK, Writer, sequence
from fedwright.tasks.cephalometry.spec import CLASS_I_DEGREES
from fedwright.tasks.cephalometry.targets import LandmarkTargets
from fedwright.tasks.classification.draft import ClassDrafter, Classes
from fedwright.tasks.classification.labels import POINTS
from fedwright.tasks.classification.spec import SKELETAL_CLASSES
from fedwright.tasks.interface.draft import TableLabels
from fedwright.tasks.interface.spec import class_key


class LandmarkDrafter(ClassDrafter):
    def __init__(self, sites: list[Survey]) -> None:
        super().__init__(sites)
        self._marked = [site for site in sites if site.annotations == LandmarkTargets.annotations]

    @staticmethod
    def table_labels(table: Table) -> TableLabels | None:
        if not all(point in table.places for point in POINTS[2:]):
            return None
        labels = table.column("label") or [""] * len(table.sheet.rows)
        return TableLabels(labels, annotations=LandmarkTargets.annotations)

    def applies(self) -> bool:
        names = {*map(class_key, self.classes.names)}
        return names <= {*map(class_key, SKELETAL_CLASSES)} and (bool(self._marked) or len(names) > 2)

    def write_task(self, page: Writer, preset: str | None) -> None:
        """Landmarks leave no doubt about the preset."""
        super().write_task(page, preset or ("cephalogram" if self._marked else None))

    def suggested_preset(self) -> str:
        return "cephalogram"

    def write_classes(self, page: Writer, preset: str) -> None:
        if not self._marked or preset != "cephalogram":
            super().write_classes(page, preset)
            return
        self.classes = Classes(list(SKELETAL_CLASSES), [{} for _ in self.sites])
        page.line(TASK, f"classes: {sequence(SKELETAL_CLASSES)}")
        _standard(page, self._marked)
        if len(self._marked) < len(self.sites):
            page.line(TASK, "head: class # the landmark head would need landmarks at every site")

    def write_data(self, page: Writer, where: str, index: int) -> None:
        super().write_data(page, where, index)
        if self.sites[index].annotations and not self.sites[index].column("s_x"):
            page.fill_in(DATA, where, "the table has no S_x and S_y, so set facing to the way that the faces look")
            page.line(DATA, "# facing: right")


def _standard(page: Writer, sites: list[Survey]) -> None:
    """Labels beside the landmarks may tell which standard they follow."""
    fitting = [standard for standard in CLASS_I_DEGREES if all(_follows(site, standard) for site in sites)]
    if len(fitting) == 1:
        page.line(TASK, f"anbStandard: {fitting[0]} # the one that the labels agree with")
        return
    ranges = " and ".join(f"{low}° to {high}° for {name}" for name, (low, high) in CLASS_I_DEGREES.items())
    page.confirm(TASK, "task.anbStandard", f"the data do not say which ANB angles are class I, which is {ranges}")
    page.line(TASK, "anbStandard: isbi")


def _follows(site: Survey, standard: str) -> bool:
    assert site.table is not None
    task = Task.model_validate({"preset": "cephalogram", "classes": SKELETAL_CLASSES, "anbStandard": standard})
    try:
        LandmarkTargets(task).of_table(site.table, site.root, [])
    except SiteError:
        return False
    return True


DRAFTER = LandmarkDrafter
