"""Copying and comparing all the tables of a database or a Data Package."""

import pytest

from tabtrust.errors import InputError
from tabtrust.files import paths_among, write_together
from tabtrust.io.catalogue import Catalogue
from tabtrust.io.linked import check_tables_output, database_output, open_tables, tables_writers


def stored(opened, name):
    return lambda as_text: (rows.stored(as_text) for rows in opened.source(name).batches())


def given(*frames):
    return lambda as_text: iter(frames)


def depth(tables, name):
    return max((1 + depth(tables, key.table) for key in tables[name].foreign_keys), default=0)


def copy(data, where, order=None, *, schema=None, may_replace=False, changed=None, **how):
    """Parents first, or in this order, with some of them `changed` for other frames."""
    opened = open_tables(data, schema=schema, keep_types=True)
    tables = opened.catalogue.tables
    order = order or sorted(tables, key=lambda name: depth(tables, name))
    catalogue = Catalogue({name: opened.catalogue.tables[name] for name in order})
    frames = {name: stored(opened, name) for name in order} | (changed or {})
    output = database_output(where, may_replace)
    check_tables_output(output, catalogue, opened.formats, paths_among(data))
    write_together(tables_writers(output, catalogue, frames, opened.formats, **how))


def texts(data):
    opened = open_tables(data, peek=True)
    read = {name: opened.source(name).read() for name in opened.catalogue.tables}
    return {
        name: {each: rows.texts(each).to_list() for each in rows.names}
        for name, rows in read.items()
    }


def frame_of(data, name):
    return open_tables(data, keep_types=True).source(name).read().frame


def constraints(data):
    return {
        name: (
            [(each.name, each.required, each.values, each.bounds) for each in table.columns],
            *(table.primary_key, table.unique_keys, table.foreign_keys, table.rules),
        )
        for name, table in open_tables(data).catalogue.tables.items()
    }


def refusal(call, *arguments, **named):
    with pytest.raises(InputError) as caught:
        call(*arguments, **named)
    return caught.value.message
