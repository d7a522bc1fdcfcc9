"""Pairs of files that differ by one person, in every format and layout, with any options."""

import csv
import datetime as dt
import gzip
import io
import json
import random
from dataclasses import dataclass
from pathlib import Path

import polars as pl
import pyreadstat
import xlsxwriter

from tabtrust.parsing.rows import spell

CANARY = "Zyxwv"
SHEETS = ["csv", "csv", "csv", "tsv", "data", "csv.gz", "xlsx", "xlsx", "xlsx"]
FORMATS = [*SHEETS, "jsonl", "jsonl", "parquet", "folder", "folder", "arrow", "dta", "sav", "xpt"]
OUTPUTS = ["csv", "csv", "tsv", "csv.gz", "parquet", "arrow", "jsonl", "xlsx", "dta", "sav", "zsav"]
START = dt.datetime(2020, 1, 1)
COLUMNS = {
    "age": lambda rng: rng.randrange(18, 90),
    "fee": lambda rng: rng.choice([45.0, 0.1 + 0.2, -2.5e-7, 1e15, rng.random(), 1234.5]),
    "born": lambda rng: (START - dt.timedelta(rng.randrange(30_000))).date(),
    "seen": lambda rng: (
        START + dt.timedelta(hours=12 * rng.randrange(99), seconds=rng.random() // 0.7 / 4)
    ),
    "town": lambda rng: rng.choice(["York", "Köln", "Hull", "=1+1"]),
    "note": lambda rng: f"{CANARY} {rng.randrange(10**6)}x",
    "insured": lambda rng: rng.random() < 0.5,
    "code": lambda rng: rng.choice(["007", "12", "250.10"]),
}
ODD = [
    *(None, None, "", " ", "NA", "unknown", "forty", "York ", "york", "Total", "age", "sep=;"),
    *(0.5, -0.0, 1e300, float("inf"), 2**53 + 2, 5 * 10**17, 0, True, "007", "1,5", "1.234"),
    *("a;b", "a|b", "a\tb", "a,b", 'a "b"', "a\nb", "\t=1+2", "\ufeffx", "x" * 3000),
    *(START, START.replace(hour=9, microsecond=7), START.replace(tzinfo=dt.UTC)),
    *(dt.date(1850, 1, 1), dt.date(1500, 1, 1), dt.time(9, 30)),
]


@dataclass
class Pair:
    """`top` and `footer` are the lines around the people. The `newcomer` comes before row `at`."""

    format: str
    delimiter: str
    pads: bool
    names: list
    top: list
    header_lines: int
    people: list
    footer: list
    newcomer: list
    at: int
    options: dict
    output: str

    def rows(self, added):
        return self.people[: self.at] + self.newcomer * added + self.people[self.at :]

    def save(self, added):
        path = Path(f"t{int(added)}.{self.format}")
        if self.format in SHEETS:
            lines = self.top + self.rows(added) + self.footer
            (_workbook if self.format == "xlsx" else self._text)(path, lines)
        elif self.format == "jsonl":
            objects = (
                dict(zip([*self.names, CANARY], row, strict=False)) for row in self.rows(added)
            )
            path.write_text("".join(json.dumps(each, default=spell) + "\n" for each in objects))
        elif self.format == "folder":
            path.mkdir(exist_ok=True)
            self._frame(self.people).write_parquet(path / "b.parquet")
            for name in "a", "c":
                (path / f"{name}{CANARY}.parquet").unlink(missing_ok=True)
            if added:
                frame = self._frame(self.newcomer)
                frame = frame[:, ::-1] if self.pads and self.delimiter == ";" else frame
                frame.write_parquet(path / f"{'c' if self.at else 'a'}{CANARY}.parquet")
        elif self.format in ("parquet", "arrow"):
            frame = self._frame(self.rows(added))
            (frame.write_ipc if self.format == "arrow" else frame.write_parquet)(path)
        else:
            self._statistical(path, self.rows(added))
        return path

    def passes_a_person_for_the_header(self, added):
        """Whether the user's word, or the lack of any, makes names of a row that could be names."""
        if self.format not in SHEETS or self.options.get("no_header"):
            return False
        lines, pointed = self.options.get("header_lines", 1), self.options.get("header_row")
        if pointed:
            return pointed + lines - 1 > len(self.top)
        if self.header_lines and lines <= len(self.top):
            return False
        rows = [
            row for row in self.rows(added) if any(spell(each) for each in row if each is not None)
        ]
        return any(not any(type(cell) is int and cell < 99 for cell in row) for row in rows[:lines])

    def _text(self, path, lines):
        width = len(self.names) * self.pads
        writer = csv.writer(text := io.StringIO(), delimiter=self.delimiter)
        writer.writerows(line + [None] * (width - len(line)) for line in lines)
        content = text.getvalue().encode(self.options.get("encoding", "utf-8"))
        path.write_bytes(gzip.compress(content) if path.suffix == ".gz" else content)

    def _frame(self, rows):
        """Each column in the one type that holds its cells, as a program would save it."""
        columns = {}
        for at, name in enumerate(self.names):
            cells = [row[at] if at < len(row) else None for row in rows]
            filled = [cell for cell in cells if cell is not None]
            types = {(type(cell), getattr(cell, "tzinfo", None)) for cell in filled}
            if types == {(int, None), (float, None)}:
                cells = [cell if cell is None else float(cell) for cell in cells]
            elif len(types) > 1:
                cells = [
                    cell if cell is None or type(cell) is str else spell(cell) for cell in cells
                ]
            columns[name] = pl.Series(cells)
        return pl.DataFrame(columns)

    def _statistical(self, path, rows):
        """Text is labelled in the order of its first use, as a program would encode it."""
        columns, labels = {}, {}
        rows = [[None if cell in (1e300, float("inf")) else cell for cell in row] for row in rows]
        for cells in self._frame(rows):
            if cells.dtype.is_numeric():
                columns[cells.name] = cells.cast(pl.Float64)
                continue
            texts = [cell if cell is None or type(cell) is str else spell(cell) for cell in cells]
            texts = [(text or "")[:40] for text in texts]
            codes = {
                text: code for code, text in enumerate(dict.fromkeys(filter(str.strip, texts)))
            }
            if self.format == "xpt":
                columns[cells.name] = pl.Series(texts, dtype=pl.String)
            else:
                columns[cells.name] = pl.Series(map(codes.get, texts), dtype=pl.Int32)
                labels[cells.name] = {code: text for text, code in codes.items()}
        if self.format == "xpt":
            # A transport file ends in blanks, which a last row of blank text would pass for.
            return pyreadstat.write_xport(pl.DataFrame(columns).with_columns(one=1.0), path)
        write = pyreadstat.write_dta if self.format == "dta" else pyreadstat.write_sav
        return write(pl.DataFrame(columns), path, variable_value_labels=labels)


def _workbook(path, lines):
    options = {"default_date_format": "yyyy-mm-dd", "remove_timezone": True, "in_memory": True}
    options |= {"nan_inf_to_errors": True, "strings_to_formulas": False}
    with xlsxwriter.Workbook(path, options) as book:
        page = book.add_worksheet()
        for at, line in enumerate(lines):
            page.write_row(at, 0, line)


def pair(seed):
    rng = random.Random(seed)
    names = rng.sample(sorted(COLUMNS), rng.choice([1, 2, 3, 4, 4, 6]))
    form, delimiter = rng.choice(FORMATS), rng.choice(",,,;\t|")

    def person(oddness):
        return [rng.choice(ODD) if rng.random() < oddness else COLUMNS[n](rng) for n in names]

    oddness = rng.choice([0, 0, 0.05])
    people = [person(oddness) for _ in range(rng.choice([2, 12, 12, 20, 110]))]
    newcomer = rng.choice(
        [
            *[person(0.5)] * 3,
            person(1),
            [f"{CANARY}{letter}" for letter in "abcdef"[: len(names)]],
            [CANARY],
            [*person(0), CANARY],
            [None] * len(names),
        ]
    )
    newcomer = [list(newcomer) for _ in range(rng.choice([1, 1, 1, 1, 3, 105]))]
    titles, header, footer = _surroundings(rng, names) if form in SHEETS else ([], [names], [])
    if form in SHEETS and len(names) == 1 and rng.random() < 0.5:
        people = [[] for _ in range(8)] + people
    if form in SHEETS and len(header) == 1 and rng.random() < 0.15:
        index = rng.choice([int, lambda at: (START + dt.timedelta(at)).date()])
        people = [[index(at), *row] for at, row in enumerate(people)]
        newcomer = [[rng.choice([7, CANARY, None]), *row] for row in newcomer]
        header, names = [["", *header[0]]], ["", *names]
    options = _options(rng, len(titles), len(header), len(footer))
    if form in SHEETS and rng.random() < (0.7 if not header else 0.2):
        options["delimiter"] = delimiter
    if form == "jsonl" and rng.random() < 0.4:
        options["keys"] = names
    if form == "csv" and rng.random() < 0.1:
        options["encoding"] = "utf-16"
    at = rng.choice([0, 0, len(people), rng.randrange(len(people))])
    return Pair(
        *(form, delimiter, rng.random() < 0.5, names, titles + header, len(header)),
        *(people, footer, newcomer, at, options, rng.choice(OUTPUTS)),
    )


def _surroundings(rng, names):
    titles = rng.choice(
        [[]] * 4
        + [[["Staff"]], [["Staff"], []], [["Staff"], ["As of", "today"], []], [["|sample"]]]
        + [[["Staff"], ["North"]]]
    )
    half, gaps = (len(names) + 1) // 2, [""] * len(names)
    merged = ["Who", *gaps[1:half], "What", *gaps][: len(names)]
    header = rng.choice(
        [[names]] * 5
        + [[], [], [names[:half] + gaps[half:]], [names[:1] + gaps[1:]], [[names[0]] * len(names)]]
        + [[merged, names], [["Patient", *gaps[1:]], names], [["All", *gaps[1:]], merged, names]]
        + [[names, ["", *(f"in {name}s" for name in names[1:])]]] * (len(names) > 1)
    )
    total = ["Total", *[1000] * (len(names) - 1)]
    footer = rng.choice([[]] * 4 + [[total], [total, ["Source: our own, and theirs"]]])
    return titles, header, footer


def _options(rng, titles, header_lines, footer):
    """Mostly the right ones, each of which may be left out. Otherwise any."""
    if rng.random() < 0.25:
        titles, header_lines, footer = rng.randrange(3), rng.randrange(3), rng.randrange(3)
    right = (
        {"header_row": titles + 1, "header_lines": header_lines}
        if header_lines
        else {"skip_lines": titles}
    )
    options = {key: value for key, value in right.items() if rng.random() < 0.5}
    options |= {"no_header": True} if not header_lines else {}
    options |= {"footer_rows": footer} if rng.random() < 0.7 else {}
    options |= {"number_names": True} if rng.random() < 0.3 else {}
    options |= rng.choice([{}, {}, {}, {"dates": "day-first"}, {"decimal": "comma"}])
    return options
