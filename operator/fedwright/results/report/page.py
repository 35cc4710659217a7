"""Putting the report together."""

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from fedwright.results.report import gains, privacy, process, promotion, record, svg, tables, wording
from fedwright.results.report.answer import answer
from fedwright.results.report.decision import decision_rule
from fedwright.results.report.terms import Glossary
from fedwright.results.report.view import View
from fedwright.results.schema import MODEL_FILE, REPORT_FILE, Result
from fedwright.tasks.classification import charts


def report_files(result: Result) -> dict[str, bytes]:
    """The page, which needs no other file, and each of its figures on its own."""
    view = View(result)
    counted, study = view.scores.pooled is not None, len(view.methods) > 1 or view.folds > 1
    findings = gains.findings(view)
    figures = {
        "answer": [charts.overview(view)] if counted else [],
        "promotion": promotion.figures(view),
        "curves": [charts.confusions(view), *charts.curves(view), charts.reliability_plot(view)] if counted else [],
        "gain": [gains.figure(findings)] if findings else [],
        "methods": [*charts.method_curves(view)] if counted and study else [],
        "cross_site": [charts.cross_site(view)] if counted and (study or view.stored.personal) else [],
        "training": [process.convergence(view)],
        "data": [process.class_counts(view), process.intensities(view)],
        "cost": [process.cost(view)],
    }
    environment = Environment(
        loader=PackageLoader(__package__),
        autoescape=True,
        undefined=StrictUndefined,
    )
    environment.filters["drawn"] = lambda drawing: Markup(svg.markup(drawing))
    environment.filters["width"] = lambda drawing: svg.size(drawing)[0]
    environment.filters["explained"] = Glossary().explained
    page = environment.get_template("report.html").render(
        result=result,
        view=view,
        study=study,
        answer=answer(view),
        gains=gains.answer(view, findings),
        decision_rule=decision_rule(view),
        figures=figures,
        model_hash=result.files.get(MODEL_FILE),
        privacy=privacy.section(view),
        promotion=promotion.section(view),
        record=record,
        tables=tables,
        words=wording,
    )
    drawn = [figure for section in figures.values() for figure in section]
    return {REPORT_FILE: wording.printable(page).encode()} | {
        f"figures/{figure.name}.svg": figure.file(synthetic=result.synthetic) for figure in drawn
    }
