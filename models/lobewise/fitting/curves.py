"""ROC, calibration and decision curves of models' records, in one picture."""

from collections.abc import Mapping

from matplotlib.figure import Figure

from lobewise.fitting.drawing import GREY, picture, shortened
from lobewise.fitting.record import Record


@picture
def curves(records: Mapping[str, Record]) -> Figure:
    """A line for each labelled record that has curves, as the `data:` address of an SVG."""
    figure = Figure(figsize=(12, 3.4))
    roc, calibration, decision = figure.subplots(1, 3, gridspec_kw={"wspace": 0.28})
    lines, labels, prevalences = [], [], {}
    for label, record in records.items():
        if not (record.roc and record.calibration and record.decision):
            continue
        (line,) = roc.plot(record.roc.false_positive_rate, record.roc.sensitivity)
        groups, benefit = record.calibration, record.decision
        calibration.plot(groups.predicted, groups.observed, marker="o", markersize=4)
        decision.plot(benefit.threshold, benefit.net_benefit)
        prevalences[record.positives / record.patients] = benefit, line.get_color()
        lines.append(line)
        labels.append(shortened(label))
    for at, (benefit, colour) in enumerate(prevalences.values()):
        # What treating everyone gains depends on the prevalence, which differs between hospitals.
        style = {"color": colour, "linewidth": 0.7} if len(prevalences) > 1 else {"color": GREY}
        label = "" if at else "Treat all"
        decision.plot(benefit.threshold, benefit.treat_all, "--", label=label, **style)
    decision.axhline(0, color=GREY, linestyle=":", label="Treat none")
    decision.set(title="Decision curve", xlabel="Risk threshold", ylabel="Net benefit")
    decision.set(xlim=(0, 1), ylim=(-0.1, max(prevalences, default=0.5) + 0.05))
    decision.legend(loc="upper right")
    roc.set(title="ROC", xlabel="1 - specificity", ylabel="Sensitivity")
    calibration.set(title="Calibration", xlabel="Predicted", ylabel="Observed")
    for axes in (roc, calibration):
        axes.plot([0, 1], [0, 1], color=GREY, linestyle=":", zorder=0)
    figure.legend(lines, labels, loc="upper center", bbox_to_anchor=(0.5, -0.02), ncols=4)
    return figure
