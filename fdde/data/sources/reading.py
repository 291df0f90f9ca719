"""Reading many frames without keeping them."""

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

from tqdm import tqdm

from fdde.data.example import Example

Summary = TypeVar("Summary")

_THREADS, _AT_ONCE = 4, 64


def summarise_each(
    readers: Sequence[Callable[[], Example]], summarise: Callable[[Example], Summary], activity: str
) -> Iterator[Summary]:
    """One summary a frame, in order. A progress bar appears if it takes a while."""
    with ThreadPoolExecutor(_THREADS) as pool, tqdm(desc=activity, total=len(readers), delay=2, leave=False) as bar:
        for start in range(0, len(readers), _AT_ONCE):
            for summary in pool.map(lambda read: summarise(read()), readers[start : start + _AT_ONCE]):
                bar.update()
                yield summary
