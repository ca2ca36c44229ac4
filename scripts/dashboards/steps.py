"""Grafana's transformations: the steps between a query's answer and its panel."""

from collections.abc import Mapping

from grafana_foundation_sdk.models.dashboard import DataTransformerConfig as Step

MERGE = Step("merge", options={})
LABELS_AS_COLUMNS = Step("extractFields", options={"source": "labels"})


def keep(*names: str) -> Step:
    return Step("filterFieldsByName", options={"include": {"names": list(names)}})


def drop(*names: str) -> Step:
    return Step("filterFieldsByName", options={"exclude": {"names": list(names)}})


def of_queries(letters: str) -> Step:
    return Step("filterByRefId", options={"include": "|".join(letters)})


def arrange(headings: Mapping[str, str]) -> Step:
    order = {name: place for place, name in enumerate(headings)}
    return Step("organize", options={"indexByName": order, "renameByName": dict(headings)})


def as_numbers(*names: str) -> Step:
    conversions = [{"targetField": name, "destinationType": "number"} for name in names]
    return Step("convertFieldType", options={"conversions": conversions})


def sort(name: str, *, descending: bool = False) -> Step:
    return Step("sortBy", options={"sort": [{"field": name, "desc": descending}]})


def first_row() -> Step:
    return Step("limit", options={"limitField": 1})


def running_total(name: str, of: str) -> Step:
    options = {"mode": "cumulativeFunctions", "cumulative": {"field": of, "reducer": "sum"}}
    return Step("calculateField", options={**options, "alias": name, "timeSeries": False})


def rows_where(name: str, test: str, value: object) -> Step:
    filters = [{"fieldName": name, "config": {"id": test, "options": {"value": value}}}]
    return Step("filterByValue", options={"type": "include", "match": "all", "filters": filters})


def group(key: str, reducers: Mapping[str, str]) -> Step:
    """Each resulting column is named as in "step (last)"."""
    reduced = {name: {"operation": "aggregate", "aggregations": [reducer]} for name, reducer in reducers.items()}
    return Step("groupBy", options={"fields": {key: {"operation": "groupby", "aggregations": []}, **reduced}})


def reduce(reducer: str) -> Step:
    return Step("reduce", options={"mode": "reduceFields", "reducers": [reducer], "includeTimeField": False})


def side_by_side() -> Step:
    return Step("concatenate", options={"frameNameMode": "drop"})


def ratio(name: str, part: str, whole: str) -> Step:
    left, right = ({"matcher": {"id": "byName", "options": field}} for field in (part, whole))
    binary = {"left": left, "operator": "/", "right": right}
    return Step("calculateField", options={"mode": "binary", "binary": binary, "alias": name, "timeSeries": False})


def add_up(name: str, *parts: str) -> Step:
    """A missing part counts as 0."""
    options = {"mode": "reduceRow", "reduce": {"reducer": "sum", "include": list(parts)}}
    return Step("calculateField", options={**options, "alias": name, "timeSeries": False})


def red_from(query: str) -> Step:
    """Makes that query's value the threshold of the others."""
    mappings = [{"fieldName": f"Value #{query}", "handlerKey": "threshold1"}]
    options = {"configRefId": query, "mappings": mappings, "applyTo": {"id": "byType", "options": "number"}}
    return Step("configFromData", options=options)
