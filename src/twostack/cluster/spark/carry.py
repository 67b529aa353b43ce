"""A column that is only carried must cross Arrow or JSON unharmed, whatever its type. So it is packed into arrays and
structs of simple types, and unpacked afterwards, both in Spark's own SQL."""

from collections.abc import Iterable

from pyspark.sql import Column, types
from pyspark.sql import functions as sql

_AS_TEXT = types.YearMonthIntervalType, types.CalendarIntervalType
_SPATIAL = "geometry", "geography"


def packed(column: Column, kind: types.DataType) -> Column:
    if isinstance(kind, types.ArrayType):
        return sql.transform(column, lambda item: packed(item, kind.elementType))
    if isinstance(kind, types.MapType):  # JSON's keys are strings
        return packed(sql.map_entries(column), _entries(kind))
    if isinstance(kind, types.StructType):  # two fields may have one name
        numbered = types.StructType([types.StructField(f"f{k}", field.dataType) for k, field in enumerate(kind)])
        fields = {each.name: packed(column.cast(numbered)[each.name], each.dataType) for each in numbered}
        return _struct(column, fields.items())
    if kind.typeName() in _SPATIAL:
        return _struct(column, [("shape", sql.st_asbinary(column)), ("system", sql.st_srid(column))])
    return column.cast("string") if isinstance(kind, _AS_TEXT) else column


def unpacked(column: Column, kind: types.DataType) -> Column:
    if isinstance(kind, types.ArrayType):
        return sql.transform(column, lambda item: unpacked(item, kind.elementType))
    if isinstance(kind, types.MapType):
        return sql.map_from_entries(unpacked(column, _entries(kind)))
    if isinstance(kind, types.StructType):
        return _struct(column, [(each.name, unpacked(column[f"f{k}"], each.dataType)) for k, each in enumerate(kind)])
    if kind.typeName() in _SPATIAL:
        read = sql.st_geomfromwkb if kind.typeName() == "geometry" else sql.st_geogfromwkb
        return sql.st_setsrid(read(column["shape"]), column["system"] if kind.srid < 0 else kind.srid).cast(kind)
    return column.cast(kind) if isinstance(kind, _AS_TEXT) else column


def _entries(kind: types.MapType) -> types.ArrayType:
    return types.ArrayType(types.StructType().add("key", kind.keyType).add("value", kind.valueType))


def _struct(original: Column, fields: Iterable[tuple[str, Column]]) -> Column:
    return sql.when(original.isNotNull(), sql.struct(*(column.alias(name) for name, column in fields)))
