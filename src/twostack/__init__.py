"""Sliding-window aggregation that is fast, accurate, and the same live as in batch."""

from twostack.aggregate import Aggregate as Aggregate
from twostack.aggregate import where as where
from twostack.aggregates import join as join
from twostack.aggregates.moments import Std as Std
from twostack.aggregates.moments import Var as Var
from twostack.aggregates.picks import First as First
from twostack.aggregates.picks import Last as Last
from twostack.aggregates.picks import Max as Max
from twostack.aggregates.picks import Min as Min
from twostack.aggregates.sums import Count as Count
from twostack.aggregates.sums import Mean as Mean
from twostack.aggregates.sums import Sum as Sum
from twostack.errors import EmptyQueueError as EmptyQueueError
from twostack.errors import IntegerOverflowError as IntegerOverflowError
from twostack.errors import InvalidTypeError as InvalidTypeError
from twostack.errors import InvalidValueError as InvalidValueError
from twostack.errors import LateEventError as LateEventError
from twostack.errors import TwostackError as TwostackError
from twostack.errors import UnknownNameError as UnknownNameError
from twostack.window import Bounds as Bounds
from twostack.window import Span as Span
