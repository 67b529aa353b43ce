"""A set of features on a Spark table."""

from datetime import datetime, timedelta
from typing import Any

import numpy as np
import pyarrow as pa

from twostack.cluster import sets
from twostack.cluster.spark.aliased import NO_NUMBERS, check_table, empty_columns, list_type
from twostack.cluster.spark.routed import Journey, labels_of
from twostack.containers.arrow import ArrowSource, to_array
from twostack.data.column import Column
from twostack.errors import InvalidTypeError, InvalidValueError
from twostack.features.lowering import Lowered
from twostack.features.nodes import Input, Node, Window

_TYPES = {float: pa.float64(), int: pa.int64(), bool: pa.bool_(), str: pa.string()}


def features(lowered: Lowered, data: Any, at: Any, threads: int | None) -> Any:
    check_table(data, lowered.on)
    labels = None if at is None else labels_of(at, data, [lowered.on, *lowered.by])
    lowered = lowered if labels is None else lowered.at
    for node in lowered.nodes:
        if isinstance(node, Window) and node.aggregate.numbered:
            with lowered.blaming(node):
                raise InvalidValueError(NO_NUMBERS)
    empties = [None if each is None else pa.table(empty_columns(each)) for each in (data, labels)]
    declared = sets.declared(lowered, empties[0], empties[1], _kind)
    itinerary, nodes = sets.itinerary(lowered, lowered.on, threads)
    made = {}
    for name, node in nodes.items():
        with lowered.blaming(node):
            made[name] = _type(node, declared), lowered.origins[node].feature
    return Journey(itinerary, data, labels, [*lowered.by, *data.columns], made).results(list(lowered.outputs))


def _kind(column: Any) -> type | None:
    if pa.types.is_string(column.type):
        return str
    return object if pa.types.is_nested(column.type) or pa.types.is_binary(column.type) else None


def _type(node: Node, declared: dict[Node, sets.Declared]) -> pa.DataType:
    kind, empty, _ = declared[node := sets.picked(node)]
    if kind in _TYPES:
        return _TYPES[kind]
    if kind in (datetime, timedelta) and empty.is_time:
        return to_array(empty.column).type
    if isinstance(node, Input):
        return empty.native.type
    if isinstance(node, Window):
        values = ArrowSource(pa.array([], _type(node.inputs[0], declared)), "a feature")
        if not pa.types.is_null(found := values.write(Column(np.empty(0, object)), node.aggregate).type):
            return found
        if sets.gives_floats(node, declared):
            return pa.float64()
        if found := list_type(node.aggregate, [declared[each].kind for each in node.inputs]):
            return found
    raise InvalidTypeError("Spark cannot tell the type of its values: give its function or aggregate returns=")
