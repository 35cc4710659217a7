"""Putting the report together."""

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from fedwright.results.report import gains, process, promotion, record, study, svg, wording
from fedwright.results.report.answer import answer
from fedwright.results.report.terms import Glossary
from fedwright.results.schema import MODEL_FILE, REPORT_FILE, Result
from fedwright.tasks import kind_with
from fedwright.tasks.interface.report import Report


def view_of(result: Result) -> Report:
    return kind_with(result.stored.head).report(result)


def report_files(result: Result) -> dict[str, bytes]:
    """The page, which needs no other file, and each of its figures on its own."""
    view = view_of(result)
    counted, is_study = view.scores.pooled is not None, len(view.methods) > 1 or view.folds > 1
    findings = gains.findings(view)
    figures = (view.figures() if counted else {"answer": [], "results": []}) | {
        "promotion": promotion.figures(view),
        "gain": [gains.figure(view, findings)] if findings else [],
        "methods": [*view.study_figures()] if counted and is_study else [],
        "cross_site": [study.cross_site(view)] if counted and (is_study or view.stored.personal) else [],
        "training": [process.convergence(view)],
        "data": [*view.data_figures(), process.intensities(view)],
        "cost": [process.cost(view)],
    }
    environment = Environment(loader=PackageLoader(__package__), autoescape=True, undefined=StrictUndefined)
    environment.filters["drawn"] = lambda drawing: Markup(svg.markup(drawing))
    environment.filters["width"] = lambda drawing: svg.size(drawing)[0]
    environment.filters["explained"] = Glossary(view).explained
    page = environment.get_template("report.html").render(
        result=result,
        view=view,
        study=study if is_study else None,
        answer=answer(view),
        gains=gains.answer(view, findings),
        figures=figures,
        model_hash=result.files.get(MODEL_FILE),
        promotion=promotion if result.promotion and result.spec.promotion else None,
        record=record,
        words=wording,
    )
    drawn = [figure for section in figures.values() for figure in section]
    return {REPORT_FILE: wording.xml_safe(page).encode()} | {
        f"figures/{figure.name}.svg": figure.file(synthetic=result.synthetic) for figure in drawn
    }
