"""What PySpark's worker knows of the function that it is unpickling, and tells nobody.

It is read from the locals of `read_udfs`, `read_single_udf` and `read_udtf`, further up the stack.
"""

import sys
from traceback import walk_stack
from typing import Any, ClassVar
from weakref import WeakValueDictionary

_READERS = ("read_single_udf", "read_udfs", "read_udtf")


class Reading:
    _latest: ClassVar["WeakValueDictionary[int, Reading]"] = WeakValueDictionary()

    def __init__(self) -> None:
        stack = walk_stack(sys._getframe())
        self._frames = [frame for frame, _ in stack if frame.f_code.co_name in _READERS]
        self.feeds_spark = True
        """False for `f` in `g(f(x))`, whose result goes straight to `g` and may be anything."""
        self._is_first = self.get("chained_func") is None
        if self._frames:
            if not self._is_first and (inner := self._latest.get(id(self._frames[0]))):
                inner.feeds_spark = False
            self._latest[id(self._frames[0])] = self

    def get(self, name: str) -> Any:
        """A local, else a global, else None. Locals that were set after unpickling count too."""
        spaces = [frame.f_locals for frame in self._frames]
        spaces += [frame.f_globals for frame in self._frames[:1]]
        return next((space[name] for space in spaces if name in space), None)

    @property
    def has_bounded_frame(self) -> bool:
        """Whether a window's function is called for each row, and not once for its partition."""
        conf = self.get("runner_conf") or {}
        kinds: str = conf.get("window_bound_types") or conf.get("pandas_window_bound_types") or ""
        return bool(kinds) and kinds.split(",")[self.get("udf_index")].strip().lower() == "bounded"

    @property
    def keywords(self) -> tuple[str, ...]:
        """The arguments that are passed by name. They come last."""
        info = self.get("udf_info") or self.get("udtf_info")
        named = info.kwargs if info else self.get("kwargs_offsets")
        return tuple(named or ()) if self._is_first else ()
