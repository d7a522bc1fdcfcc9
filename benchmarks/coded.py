"""Benchmarks on integer-coded tables, where peers can be compared."""

import os
from pathlib import Path
from statistics import geometric_mean, mean, median

from code_table import code_table
from harness import HERE, Bench, dpmm, error, mean_error, ours_coded, print_header, print_row

# dpmm 0.1.9's AIM at epsilon 1, the best of several runs: the bar that the default must clear.
REFERENCE = {
    "adult": 0.0907,
    "adult32": 0.0650,
    "nltcs": 0.0094,
    "salary": 0.1245,
    "titanic": 0.3013,
}
# No constant of the default method was fitted on the coded form of these.
HELD_OUT = (
    "compas",
    "insurance_bemtpl97",
    "law_school",
    "nist_acs_national2018",
)
EPSILONS = (0.1, 0.5, 1, 10)
PEER_EPSILONS = (0.1, 0.25, 0.5, 1)


def speed(bench: Bench) -> None:
    adult = bench.data / "coded/adult.parquet"
    print_header(
        "coded/adult, epsilon 1, whole command", "", "seconds", "peak MB", "2-way", "3-way"
    )
    for method in ("mst", "aim", "auto"):
        ours_coded(bench, adult, method, 1)
        figures = []
        for _ in range(bench.runs):
            run = ours_coded(bench, adult, method, 1)
            figures.append(
                (run.seconds, run.megabytes, error(adult, run.output, 2), error(adult, run.output))
            )
        seconds, megabytes, pairs, triples = zip(*figures, strict=True)
        _speed_row(
            f"tabtrust {method}", median(seconds), max(megabytes), mean(pairs), mean(triples)
        )
    os.environ["NUMBA_CACHE_DIR"] = str(bench.scratch / "empty cache")
    run = ours_coded(bench, adult, "auto", 1)
    del os.environ["NUMBA_CACHE_DIR"]
    print_row("tabtrust auto, first run", f"{run.seconds:.2f}", f"{run.megabytes:.0f}", "", "")
    for method in ("mst", "aim") if bench.python_of("dpmm") else ():
        run = dpmm(bench, adult, bench.scratch / "peer.parquet", method, 1)
        errors = error(adult, run.output, 2), error(adult, run.output)
        _speed_row(f"dpmm {method}", run.seconds, run.megabytes, *errors)


def accuracy(bench: Bench) -> None:
    tables = [bench.data / f"coded/{name}.parquet" for name in REFERENCE]
    _beside_aim(bench, "Tables with a reference figure", tables, list(REFERENCE.values()))


def held_out(bench: Bench) -> None:
    tables = [code_table(bench.data / f"{name}.parquet", bench.scratch) for name in HELD_OUT]
    _beside_aim(bench, "Tables kept out of tuning", tables, None)


def curve(bench: Bench) -> None:
    """Error against epsilon on coded/adult, drawn to docs/error-by-epsilon.svg."""
    adult, epsilons = bench.data / "coded/adult.parquet", (*PEER_EPSILONS, 3, 10)
    lines = {
        ("tabtrust", method): [mean_error(bench, adult, method, each) for each in epsilons]
        for method in ("auto", "aim", "mst")
    }
    for method in ("aim", "mst") if bench.python_of("dpmm") else ():
        lines["dpmm", method] = [_peer_error(bench, adult, method, each) for each in PEER_EPSILONS]
    print_header("coded/adult, 3-way error by epsilon", "", *map(str, epsilons))
    for name, errors in lines.items():
        print_row(" ".join(name), *(f"{each:.4f}" for each in errors))
    _plot(epsilons, lines)


def _plot(epsilons: tuple[float, ...], lines: dict[tuple[str, str], list[float]]) -> None:
    import matplotlib.pyplot as plt

    plt.rcParams["svg.fonttype"] = "none"
    figure, axes = plt.subplots(figsize=(7, 4.2), layout="constrained")
    colours = {"auto": "#0072b2", "aim": "#d55e00", "mst": "#666666"}
    for (owner, method), errors in lines.items():
        style = "o-" if owner == "tabtrust" else "s--"
        look = {
            "color": colours[method],
            "markersize": 4,
            "linewidth": 2.5 if method == "auto" else 1.3,
        }
        axes.plot(epsilons[: len(errors)], errors, style, label=f"{owner} {method}", **look)
    axes.set(xscale="log", xlabel="epsilon", ylabel="mean 3-way total variation", ylim=0)
    axes.set_xticks(epsilons, map(str, epsilons))
    axes.minorticks_off()
    axes.set_title("Adult, 48,842 rows: lower is better", loc="left")
    axes.spines[["top", "right"]].set_visible(False)
    axes.legend(frameon=False)
    figure.savefig(
        HERE.parent / "docs/error-by-epsilon.svg", metadata={"Date": None, "Creator": None}
    )


def _beside_aim(bench: Bench, title: str, tables: list[Path], peer: list[float] | None) -> None:
    """The last column compares with the peer's AIM at epsilon 1 or, failing that, with ours."""
    runs = [
        (method, each)
        for each in EPSILONS
        for method in ("auto", "aim")
        if (method, each) != ("aim", 0.5)
    ]
    errors = {run: [mean_error(bench, table, *run) for table in tables] for run in runs}
    bar = geometric_mean(peer or errors["aim", 1])
    print_header(title, "method", "epsilon", *(table.stem for table in tables), "ratio")
    for run, row in ({("dpmm aim", 1): peer} | errors if peer else errors).items():
        print_row(*run, *(f"{each:.4f}" for each in row), f"{geometric_mean(row) / bar:.2f}")


def _peer_error(bench: Bench, table: Path, method: str, epsilon: float) -> float:
    """One run. The peer takes minutes, so where it is not being timed its output is kept."""
    output = bench.peers / f"{table.stem}-{method}-{epsilon}.parquet"
    if not output.exists():
        output.parent.mkdir(exist_ok=True)
        dpmm(bench, table, output, method, epsilon)
    return error(table, output)


def _speed_row(name: str, seconds: float, megabytes: float, pairs: float, triples: float) -> None:
    print_row(name, f"{seconds:.2f}", f"{megabytes:.0f}", f"{pairs:.4f}", f"{triples:.4f}")
