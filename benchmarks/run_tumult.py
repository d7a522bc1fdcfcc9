"""All tables of up to three declared columns, by Tumult Analytics. Runs in its own environment."""

import argparse
import json
import os
import sys
from itertools import combinations
from pathlib import Path

import pandas as pd
from pyspark.sql import SparkSession
from tmlt.analytics import AddOneRow, KeySet, QueryBuilder, RhoZCDPBudget, Session

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("table")
parser.add_argument("schema", type=Path)
parser.add_argument("output", type=Path)
parser.add_argument("--rho", type=float, required=True)
options = parser.parse_args()

fields = json.loads(options.schema.read_text())["fields"]
values = {each["name"]: each["constraints"]["enum"] for each in fields}
sets = [each for way in (1, 2, 3) for each in combinations(values, way)]
os.environ["PYSPARK_PYTHON"] = sys.executable
# The default of 200 partitions would slow so small a job many times over.
spark = (
    SparkSession.builder.config("spark.sql.shuffle.partitions", 2)
    .config("spark.sql.warehouse.dir", options.output.parent / "warehouse")
    .config("spark.ui.enabled", False)
    .config("spark.ui.showConsoleProgress", False)
    .getOrCreate()
)
rows = spark.read.csv(options.table, header=True).cache()
session = Session.from_dataframe(RhoZCDPBudget(options.rho), "rows", rows, AddOneRow())
share, tables = RhoZCDPBudget(options.rho / len(sets) * (1 - 1e-9)), []
for columns in sets:
    keys = KeySet.from_dict({name: values[name] for name in columns})
    counts = session.evaluate(QueryBuilder("rows").groupby(keys).count("value"), share)
    tables.append(counts.toPandas().assign(table=", ".join(columns)))
pd.concat(tables).to_csv(options.output, index=False)
