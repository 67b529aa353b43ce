"""Sliding structures, for aggregates whose states are too large to keep one per row.

Such an aggregate is a `Sliding`. It turns each present value into a *key*, and reads its result from a `Structure`:
a multiset of keys, with `push(key)` and `pop(key)`. A multiset has no order of arrival, so the caller, which keeps
the window's rows, says which key leaves. That is all there is to late events, to moving either edge of a window
backwards, and to undoing a call: `push` and `pop` are exact inverses, for any key, in O(log w).

Engines do not call those classes. For any aggregate with `slides`, whatever its `map`, `premap` and `join`, they use
one `Slider`, which holds no data and so serves every key of a keyed window:

>>> slider = Slider(ts.join(mid="median", kinds="nunique"))
>>> keys = [slider.key(x) for x in (5.0, 1.0, 5.0)]   # refuses a bad value, and runs any `premap`
>>> held = slider.build(keys)                         # the structures, from keys in any order
>>> slider.push(held, newest := slider.key(2.0))      # if it raises, nothing has changed
>>> slider.pop(held, keys[0])
>>> slider.eval(held, newest)                         # changes nothing; `newest` is None if that row is missing
Joined(mid=2.0, kinds=3)

- Missing rows and `min_periods` are the caller's business: it pushes present values only, and counts them.
  A `premap` can make more rows missing: `spare`, the last argument of `eval`, is how many a result can do without.
- `held` is derived from the keys alone. A snapshot need not hold it, and a window of a few rows need not keep it:
  `slider.eval(slider.build(keys), newest)` is quick, and costs no memory between calls.
- `slider.folded` is None, or the ordinary aggregate of the parts of a `join` that do not slide. The caller runs it as
  it would any other, and passes its result to `eval` as a third argument.

A window need not keep the values of `approx_nunique` at all. `digest(aggregate)` gives a `Digest` for it, and None for
the others. Replace each value by `digest.of(value)`, an integer below 2**31 (`digest.of_column` does many at once),
and run `digest.aggregate` over those, live or in batch, in place of the aggregate. From time to time, drop the rows
that `digest.needed` rules out, and `build` again: no later result changes.

>>> small = digest(ts.ApproxNUnique())
>>> small.needed(np.array([small.of("ann"), small.of("bob"), small.of("ann")]))   # oldest first
array([False,  True,  True])

It only rules out a row in favour of a later one in the same array, so thin apart any rows that have yet to enter the
window, and spare the newest `min_periods` if they are to be counted. About 100,000 of 10 million rows stay.
"""

from twostack.structures.slider import Slider, digest
from twostack.structures.sliding import Digest, Sliding, Structure

__all__ = ["Digest", "Slider", "Sliding", "Structure", "digest"]
