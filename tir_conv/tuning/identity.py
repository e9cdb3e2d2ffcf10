"""Finds our Python objects again after they have been through TVM, which returns bare handles."""

import weakref
from typing import Any

_BY_HANDLE: weakref.WeakValueDictionary[int, Any] = weakref.WeakValueDictionary()


def noted(ours: Any) -> Any:
    _BY_HANDLE[ours.__chandle__()] = ours
    return ours


def original(returned: Any) -> Any:
    """The object that was noted, or `returned` itself if it is someone else's."""
    return _BY_HANDLE.get(returned.__chandle__(), returned)
