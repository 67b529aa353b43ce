"""A step of `across`, for rows that are whole times. It is done as batch does it."""

import numpy as np

from twostack.batch.arrange import arrange
from twostack.batch.keys import group_together, group_values
from twostack.batch.sorting import Groups
from twostack.data.column import Array, Column
from twostack.features.nodes import Node, Window
from twostack.features.serving.cells import Vocabulary
from twostack.features.serving.compiled import layout as at
from twostack.features.serving.plan import Plan
from twostack.features.serving.rows import By
from twostack.features.tiles import Tile
from twostack.features.values import taken
from twostack.features.windows import aggregated, planned


def times_and_keys(plan: Plan, node: Node, rows: Array) -> Groups:
    """Some rows of a pool, in the groups that are the node's windows."""
    k = plan.key_sets.index(plan.lowered.keys_of(node))
    return group_together([group_values(Column(rows[:, x].copy()), True) for x in (at.TIME, at.SLOT + 2 * k)], True)


class Across:
    def __init__(self, plan: Plan, rows: Array, vocabulary: Vocabulary) -> None:
        self._plan, self._rows, self._vocabulary = plan, rows, vocabulary
        self._tiles: dict[By, Tile] = {}

    def _tile(self, node: Window) -> Tile:
        plan, rows = self._plan, self._rows
        if (by := plan.lowered.keys_of(node)) not in self._tiles:
            times = Column(rows[:, at.TIME].view("M8[ns]"))
            data = arrange(plan.lowered.options(node, 1), len(rows), times, times_and_keys(plan, node, rows))
            order = np.arange(len(rows)) if data.order is None else data.order
            self._tiles[by] = Tile(data._replace(rows=len(order), order=None), order)
        return self._tiles[by]

    def do(self, node: Window) -> None:
        """Fill in its cell of each row."""
        plan, rows, tile = self._plan, self._rows, self._tile(node)
        inputs = [taken(plan.cells[x].read(rows, self._vocabulary), tile.rows) for x in node.inputs]
        with plan.lowered.blaming(node):
            kinds, options = [plan.typed.kinds[node]], plan.lowered.options(node, 1)
            (found,) = aggregated(tile, [node], [inputs], kinds, options, planned, lambda: rows[tile.rows, at.NUMBER])
        cell = plan.cells[node]
        cell._replace(word=0).write(words := np.empty((tile.data.rows, cell.width), np.int64), found, self._vocabulary)
        rows[tile.rows, cell.word : cell.word + cell.width] = words
