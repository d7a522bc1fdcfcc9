"""A column named like an identifier is never published, and a run stops if it repeats."""

import json

import numpy as np
import polars as pl
import pytest
from clinic import ORDINARY, patients, visits, write_csv
from hypothesis import given
from hypothesis import strategies as st
from replaying import record, replay

import tabtrust
from tabtrust import InputError
from tabtrust.aggregates.cells import CodedCells
from tabtrust.parsing.rows import Rows
from tabtrust.parts import LocalParts
from tabtrust.privacy.ledger import read_ledger

pytestmark = pytest.mark.usefixtures("seeded_noise")
STOP = "`person`.*row_is_person=True"


def table(rows=6_000, each=1, name="patient_id", spelt="MRN{}"):
    people = np.arange(rows) // each
    ids = [spelt.format(7_000 + person) for person in people]
    return pl.DataFrame({name: ids, "diagnosis": people % 3})


def synth(data, **settings):
    return tabtrust.synth(data, **{"epsilon": 1, "method": "mst", **settings})


def withheld(release):
    fresh = "^(synthetic-|-1000)"
    return [each.name for each in release.table if each.cast(pl.String).str.contains(fresh).all()]


@pytest.mark.parametrize(("rows", "each"), [(36_000, 600), (10_000, 2), (10_000, 3), (600, 2)])
@pytest.mark.parametrize(("name", "spelt"), [("patient_id", "MRN{}"), ("pid", "{}")])
def test_a_repeating_id_stops_the_run(rows, each, name, spelt):
    with pytest.raises(InputError, match=f"'{name}'.*{STOP}"):
        synth(table(rows, each, name, spelt))


@pytest.mark.parametrize(("name", "each"), [("STUDYID", 6_000), ("file_id", 3_000)])
def test_a_constant_id_of_no_person_stops_nothing(name, each):
    data = table(each=each, name=name)
    assert synth(data).table[name].str.contains("MRN").sum() == 0
    assert tabtrust.split(data).person is None


@pytest.mark.parametrize(("name", "each"), [("patient_id", 6_000), ("study_id", 2), ("id", 600)])
def test_one_patient_stops_the_run_and_so_do_many_values_of_any_id(name, each):
    data = table(each=each, name=name)
    for job in synth, tabtrust.split:
        with pytest.raises(InputError, match=f"'{name}'"):
            job(data)


@pytest.mark.parametrize("name", ["mrn", "email", "id"])
def test_one_person_with_many_rows_among_strangers_stops_the_run(name):
    with pytest.raises(InputError, match=STOP):
        synth(pl.concat([table(name=name), table(700, 700, name)]))


@pytest.mark.parametrize("name", ["pid", "patient", "Full Name", "surname"])
def test_unique_ids_are_withheld_and_cost_little(name):
    release = synth(table(name=name, spelt="{}"))
    receipt = release.model.receipt
    checks = [step.rho for step in receipt.steps if step.purpose == "check for repeated ids"]
    assert withheld(release) == [name]
    assert (0 < sum(checks) <= 0.026 * receipt.rho) == (name != "surname")
    assert 0.99 < sum(step.rho for step in receipt.steps) / receipt.rho <= 1


@pytest.mark.parametrize("blank", [None, "NA", "unknown"])
def test_missing_ids_are_no_repeats(blank):
    ids = pl.when(pl.col("diagnosis") > 0).then("patient_id").otherwise(pl.lit(blank))
    assert withheld(synth(table().with_columns(patient_id=ids))) == ["patient_id"]


def test_with_rows_as_the_unit_no_id_is_in_any_output(cli, folder):
    data = table(each=600).with_columns(pid=pl.col("patient_id").str.slice(3) + "4321")
    data.write_csv("in.csv")
    run = cli("synth in.csv --epsilon 1 --row-is-person -o out.csv --model m --report r.html")
    assert (run.code, cli("marginals m -o counts.csv").code) == (0, 0)
    model = repr([column.to_json() for column in tabtrust.sample("m", rows=1).model.columns])
    files = ("out.csv", "out.csv.receipt.txt", "r.html", "counts.csv")
    shown = model + run.out + "".join((folder / name).read_text() for name in files)
    assert not [each for each in {*data["patient_id"], *data["pid"]} if each in shown]
    assert pl.read_csv("out.csv")["diagnosis"].n_unique() == 3


def test_other_identifiers_beside_the_person_are_withheld_too():
    data = table(each=2).with_columns(
        household_id=pl.int_range(6_000) // 1_000, visit_id=pl.int_range(6_000), mrn=pl.lit("A1x")
    )
    release = synth(data, person="patient_id", rows_per_person=2)
    assert withheld(release) == ["patient_id", "household_id", "visit_id", "mrn"]


@pytest.mark.parametrize(
    "roles", [{"target": "patient_id"}, {"groups": ["patient_id"], "target": "diagnosis"}]
)
def test_an_identifier_cannot_be_a_group_or_the_target(roles):
    with pytest.raises(InputError, match="taken for an identifier"):
        synth(table(each=600), row_is_person=True, **roles)


def test_the_two_units_cannot_both_be_given():
    with pytest.raises(InputError, match="contradict"):
        synth(table(), person="patient_id", row_is_person=True)


@pytest.mark.parametrize(
    ("name", "values", "field"),
    [
        ("admission_type_id", [1, 2, 3], None),
        ("member", ["no", "yes"], None),
        ("phone", [0, 1], None),
        ("zorblat_id", [1, 2, 3], {"constraints": {"enum": [1, 2, 3]}}),
        ("subject", ["Art", "Latin", "Maths"], {"identifier": False}),
    ],
)
def test_codes_and_flags_are_kept(name, values, field, rng):
    schema = field and {"fields": [{"name": name, **field}]}
    release = synth(pl.DataFrame({name: rng.choice(values, 6_000)}), schema=schema)
    assert sorted(set(release.table[name])) == values


def test_two_values_that_are_not_yes_and_no_are_no_flag():
    assert withheld(synth(table(each=3_000, name="patient"))) == ["patient"]


@pytest.mark.parametrize("field", [{"type": "string"}, {"type": "integer"}, {}])
def test_a_type_alone_does_not_release_an_identifier(field):
    schema = {"fields": [{"name": "pid", **field}]}
    release = synth(table(each=600, name="pid", spelt="{}"), schema=schema, row_is_person=True)
    assert withheld(release) == ["pid"]


def link(table, target="id"):
    return {"foreignKeys": [{"fields": "who", "reference": {"resource": table, "fields": target}}]}


@pytest.mark.parametrize(
    "keys",
    [
        {"primaryKey": "who"},
        {"fields": [{"name": "diagnosis"}], "primaryKey": ["who"]},
        {"fields": [{"name": "who", "type": "string"}], "primaryKey": ["who", "day"]},
        {"uniqueKeys": [["day", "who"]]},
        link("patients", "code"),
        link("master"),
    ],
)
def test_a_schemas_keys_are_withheld_and_checked(keys):
    data = table(each=600, name="who").with_columns(day=pl.lit("2024-01-31"))
    day = {"name": "day", "type": "date"}
    schema = keys | {"fields": [*keys.get("fields", []), day]}
    with pytest.raises(InputError, match=f"repeat in 'who',.*{STOP}"):
        synth(data, schema=schema)
    assert withheld(synth(data, schema=schema, row_is_person=True)) == ["who"]


@pytest.mark.parametrize("table_of", ["regions", "countries", "state-codes"])
def test_a_foreign_key_into_categories_is_kept(table_of):
    keys = link(table_of, "code" if "code" in table_of else "id")
    assert tabtrust.dry_run(table(name="who"), epsilon=1, schema=keys).to_dict()["withheld"] == []


def test_a_stop_is_charged_only_for_the_check(tmp_path):
    path = tmp_path / "ledger"
    whole = synth(table(), ledger=path).model.receipt.rho
    with pytest.raises(InputError, match=STOP):
        synth(table(each=600), ledger=path)
    assert [each.rho / whole for each in read_ledger(path).releases] == pytest.approx(
        [1, 0.005], rel=0.01
    )


def test_a_run_that_fails_during_the_check_is_charged_for_it(tmp_path, monkeypatch):
    monkeypatch.setattr("tabtrust.privacy.noise.add_gaussian", lambda *_: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        synth(table(), ledger=tmp_path / "ledger")
    assert read_ledger(tmp_path / "ledger").rho == pytest.approx(0.005 * 0.01488, rel=0.01)


def test_a_stop_leaves_a_new_ledger_open_to_either_unit(tmp_path):
    settings = {"ledger": tmp_path / "ledger"}
    with pytest.raises(InputError, match=STOP):
        synth(table(each=2), **settings)
    account = synth(table(each=2), person="patient_id", **settings).account
    assert (account.person, account.to_dict()["releases"]) == ("patient_id", 1)
    assert account.epsilon == pytest.approx(1.002, abs=0.003)


def test_a_private_repair_stops_too():
    data = table(each=600).with_columns(sick=pl.col("diagnosis") > 0, score=0.5)
    settings = {"label": "sick", "score": "score", "epsilon": 1}
    with pytest.raises(InputError, match=STOP):
        tabtrust.calibrate(data, **settings)
    assert tabtrust.calibrate(data, row_is_person=True, **settings).receipt.person is None


def test_a_run_over_the_cap_is_refused_before_any_count(tmp_path, monkeypatch):
    monkeypatch.delattr("tabtrust.privacy.noise.add_gaussian")
    with pytest.raises(tabtrust.BudgetError):
        synth(table(each=600), ledger=tabtrust.Ledger(tmp_path / "ledger", cap=0.5))
    assert not (tmp_path / "ledger").exists()


def test_a_dry_run_shows_every_name_and_what_is_withheld(cli):
    names = ["patient_id", "last name", "phone", *(f"answer {at}" for at in range(20))]
    pl.DataFrame({name: ["x"] for name in names}).write_parquet("in.parquet")
    told = " ".join(cli("synth in.parquet --epsilon 1 --dry-run").out.split())
    assert all(repr(name) in told for name in names)
    plan = json.loads(cli("synth in.parquet --epsilon 1 --dry-run --json").out)
    assert (plan["names"], plan["withheld"]) == (names, ["patient_id", "last name"])
    assert (plan["withheld_unless_flags"], plan["checked"]) == (["phone"], ["patient_id", "phone"])


def unique_visits():
    return [row | {"patient": f"p{at}"} for at, row in enumerate(patients(300))]


@pytest.mark.parametrize(("rows", "stops"), [(visits, True), (unique_visits, False)])
def test_one_more_row_changes_neither_a_stop_nor_a_release(rows, stops, tmp_path):
    first = record(write_csv(tmp_path / "a.csv", rows()), epsilon=8, method="mst")
    assert ("stop" in first.outputs) == stops
    for patient in ("p0", "new", ""):
        added = [ORDINARY | {"patient": patient}]
        replay(first, write_csv(tmp_path / "b.csv", added + rows()))


@given(st.lists(st.sampled_from([*"abcde", "NA", None]), min_size=1, max_size=14))
def test_a_row_moves_the_count_by_one_wherever_the_parts_are_cut(ids):
    def counts(ids, size):
        frame = pl.DataFrame({"id": ids}, {"id": pl.String})
        parts = (Rows(frame.slice(at, size)) for at in range(0, max(len(ids), 1), size))
        return CodedCells(LocalParts.of(*parts)).recurrence("id", ["NA"])

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("tabtrust.aggregates.cells._MAX_HELD_TEXTS", 0)
        patch.setattr("tabtrust.aggregates.cells._MIN_HELD_TEXTS", 0)
        in_parts = counts(ids, 2)
    assert in_parts.tolist() == counts(ids, 99).tolist()
    assert abs(in_parts - counts(ids[1:], 99)).sum() == (ids[0] not in ("NA", None))
    assert in_parts[0] == len({*ids} - {"NA", None})
