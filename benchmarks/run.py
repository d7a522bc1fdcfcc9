"""Time tabtrust beside its installed peers, and score both with the same measure."""

import argparse
import tempfile
from pathlib import Path

import amount_audits
import amounts
import auditable
import coded
import commands
import gaps
import k_marginal
import large
import laws
import leaks
import linked
import monitoring
import raw
import regressions
import repairs
import rights
import subgroups
import tables
from harness import HERE, Bench

SUITES = {
    "speed": coded.speed,
    "accuracy": coded.accuracy,
    "held-out": coded.held_out,
    "curve": coded.curve,
    "k-marginal": k_marginal.scores,
    "laws": laws.planted,
    "false-laws": laws.false_laws,
    "schema": raw.price_of_no_schema,
    "means": raw.skewed_means,
    "target": raw.target,
    "groups": auditable.rates,
    "coverage": auditable.coverage,
    "stats-coverage": tables.coverage,
    "tumult": tables.beside_tumult,
    "scale": raw.scale,
    "linked": linked.accuracy,
    "linked-raw": linked.raw,
    "linked-scale": linked.scale,
    "regression-coverage": regressions.coverage,
    "regression-width": regressions.width,
    "regression-rows": regressions.agreement,
    "commands": commands.every_command,
    "stream": large.streamed,
    "spark": large.on_spark,
    "leaks": leaks.planted,
    "false-alarms": leaks.false_alarms,
    "anonymeter": leaks.beside_anonymeter,
    "judging": leaks.scale,
    "calibrated": subgroups.false_alarms,
    "planted": subgroups.planted,
    "fairlearn": subgroups.beside_fairlearn,
    "mcgrad": subgroups.beside_mcgrad,
    "amounts-calibrated": amount_audits.false_alarms,
    "amounts-planted": amount_audits.planted,
    "amounts-intervals": amount_audits.intervals,
    "others-calibrated": amount_audits.other_false_alarms,
    "audit-speed": amount_audits.speed,
    "gaps": gaps.beside_statsmodels,
    "inferred": gaps.inferred,
    "gap-speed": gaps.speed,
    "monitoring": monitoring.alarms,
    "repairs": repairs.accuracy,
    "more-repairs": repairs.further,
    "repair-speed": repairs.speed,
    "amount-repairs": amounts.errors,
    "class-repairs": amounts.classes,
    "intervals": amounts.intervals,
    "kim": repairs.kim,
    "faces": repairs.faces,
    "private-repair": repairs.private,
    "minimising": rights.minimising,
    "minimising-any-label": rights.minimising_other_labels,
    "scorecard": rights.accuracy,
    "forgetting": rights.forgetting,
    "reasons": rights.reasons,
    "rights-commands": rights.commands,
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder of tables; see docs/benchmarks.md")
    parser.add_argument("--suite", action="append", choices=SUITES, help="default: speed")
    parser.add_argument("--runs", type=int, default=5, help="runs of ours behind each figure")
    parser.add_argument("--peers", type=Path, default=HERE / ".peers", help="the peers' folders")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        for suite in options.suite or ["speed"]:
            SUITES[suite](Bench(options.data, Path(scratch), options.peers, options.runs))


if __name__ == "__main__":
    main()
