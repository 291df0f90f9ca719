"""Files from the Hugging Face hub, pinned by commit and checked by SHA-256."""

import dataclasses
import hashlib
import logging
import re
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from fdde.errors import FddeError
from fdde.runtime.caches import cache_folder

_WEIGHTS = "model.safetensors"
# Each repository's commit, and the SHA-256 of its weights there.
_PINS = {
    "facebook/dinov2-small": (
        "ed25f3a31f01632728cabb09d1542f84ab7b0056",
        "ae1e99fcefd534ed978cdeb8326f08030c96e28b7a81ffcbc98a857c84d14be1",
    ),
    "facebook/dinov2-base": (
        "f9e44c814b77203eaa57a6bdbbd535f21ede1415",
        "d73036b56966966d07975d696bde331762f37297e2f095de8cea0040c3aa0841",
    ),
    "facebook/dinov2-large": (
        "47b73eefe95e8d44ec3623f8890bd894b6ea2d6c",
        "399fba97a95f22c36834418bc69373364a99af3a1153da1c0fb31db567c92e23",
    ),
    "timm/resnet18.a1_in1k": (
        "491b427b45c94c7fb0e78b5474cc919aff584bbf",
        "80c49dee3da4822c009c5a7fe591e9223c5a2cfcf95a4067ca4dfb5a7b89c612",
    ),
    "timm/resnet34.tv_in1k": (
        "1b7b21cca82ff974d341713f777bf740c2db38c4",
        "0bb82595a564991a9d424708b33f5d843f5aaed7f6c0886ff10849ff97022235",
    ),
    "timm/resnet50.a1_in1k": (
        "767268603ca0cb0bfe326fa87277f19c419566ef",
        "773525d5821de224f8f30c33377b7a795d7863e08522698200d3217d3f2a41bb",
    ),
    "timm/vgg19.tv_in1k": (
        "6ee3e2c532177d3b28c99c0eb12b069f160879c7",
        "11aea017b543ff59233749d8f1cf544cda749378f5790d2fedab841fb86b7669",
    ),
}
_COMMIT, _SHA256 = re.compile("[0-9a-f]{40}"), re.compile("[0-9a-f]{64}")
_TIMEOUTS = ("HF_HUB_ETAG_TIMEOUT", "HF_HUB_DOWNLOAD_TIMEOUT")
_LONGEST_TIMEOUT_S = 24 * 3600  # behind a slow mirror these are set to years, and the client overflows past 24 days

_log = logging.getLogger(__name__)
_client_lock = threading.Lock()


@dataclass(frozen=True)
class HubFile:
    """One file of a repository on the hub.

    Attributes:
        repository: "owner/name".
        revision: A commit, a branch or a tag.
        filename: The file's path in the repository.
        sha256: What the file must hash to. With None, it is checked against this package's pin for that commit, or
            else against the hub's own checksum.
    """

    repository: str
    revision: str = "main"
    filename: str = _WEIGHTS
    sha256: str | None = None

    def __str__(self) -> str:
        return f"{self.filename} from huggingface.co/{self.repository}"

    def fetch(self) -> Path:
        """The checked file in the hub's cache. One that is missing or damaged there is downloaded, with a message.

        A commit's file that is in the cache needs no network, and is hashed again only if it has been touched.

        Raises:
            FddeError: If the file cannot be downloaded, or the download has the wrong checksum.
        """
        from huggingface_hub import try_to_load_from_cache

        cached = try_to_load_from_cache(self.repository, self.filename, revision=self.revision)
        if not isinstance(cached, str):
            _log.warning("downloading %s", self)  # a warning is shown in a program that has set up no logging, too
            path = self._download()
        else:
            path = Path(cached) if _COMMIT.fullmatch(self.revision) else self._download()  # a branch may have moved
        return path if self._is_intact(path) else self._replace(path)

    def pinned(self) -> "HubFile":
        """Fetch the file, and name it by the commit and the checksum that it has now, for a model to record."""
        path = self.fetch()
        return dataclasses.replace(self, revision=self._commit(path), sha256=self._checksum(path) or _sha256(path))

    def _download(self, **options: Any) -> Path:
        from huggingface_hub import hf_hub_download

        try:
            with _client_settings():
                return Path(hf_hub_download(self.repository, self.filename, revision=self.revision, **options))
        except Exception as error:  # the client's errors share no base class
            reason = str(error).strip().partition("\n")[0] or type(error).__name__
            raise FddeError(
                f"cannot get {self} ({reason}). Connect to the network once, or copy the Hugging Face cache (HF_HOME) "
                "from a machine that has it"
            ) from error

    def _replace(self, damaged: Path) -> Path:
        _log.warning("%s has the wrong checksum; downloading it again", damaged)
        try:
            path = self._download(force_download=True)
        except FddeError as error:
            raise FddeError(f"{damaged} is damaged, and fdde {error}") from error
        if not self._is_intact(path):
            raise FddeError(f"{self} is damaged or has been replaced: its SHA-256 is not {self._checksum(path)}")
        return path

    def _is_intact(self, path: Path) -> bool:
        expected = self._checksum(path)
        return expected is None or _has_sha256(path, expected)

    def _commit(self, cached: Path) -> str:
        """The cache keeps a file as snapshots/COMMIT/FILENAME."""
        return cached.parents[self.filename.count("/")].name

    def _checksum(self, cached: Path) -> str | None:
        """The SHA-256 that the file should have. The hub has none for a small file that it keeps in Git itself."""
        commit, pin = self._commit(cached), published(self.repository)
        if self.sha256 or (commit, self.filename) == (pin.revision, pin.filename):
            return self.sha256 or pin.sha256
        # The cache links to a file that is named by the hub's checksum, where the file system has links.
        tag = cached.readlink().name if cached.is_symlink() else self._ask_for_checksum(commit)
        return tag if _SHA256.fullmatch(tag) else None

    def _ask_for_checksum(self, commit: str) -> str:
        from huggingface_hub import constants, get_hf_file_metadata, hf_hub_url

        if _COMMIT.fullmatch(commit):
            with suppress(Exception), _client_settings():
                url = hf_hub_url(self.repository, self.filename, revision=commit)
                return get_hf_file_metadata(url, timeout=constants.HF_HUB_ETAG_TIMEOUT).etag or ""
        _log.warning("the hub gave no checksum for %s, so it is used unchecked", self)
        return ""


def published(repository: str) -> HubFile:
    """A repository's weights: at this package's pin if it has one, and else at the main branch."""
    revision, sha256 = _PINS.get(repository, ("main", None))
    return HubFile(repository, revision, _WEIGHTS, sha256)


def _has_sha256(path: Path, expected: str) -> bool:
    """Hashing a large trunk takes seconds, so a file that passes gets a stamp, which holds until it is touched."""
    stamp = _stamp(path, expected)
    with suppress(OSError):
        if stamp.exists():
            return True
    if _sha256(path) != expected:
        return False
    with suppress(OSError):  # without a stamp, the next start only takes longer
        for folder in (stamp.parent.parent, stamp.parent):
            folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        stamp.touch()
    return True


def _stamp(path: Path, sha256: str) -> Path:
    status = path.stat()  # no write leaves ctime as it was, even one that restores mtime
    state = f"{sha256} {status.st_size} {status.st_mtime_ns} {status.st_ctime_ns} {status.st_ino}"
    return cache_folder() / "verified" / hashlib.sha256(state.encode()).hexdigest()


def _sha256(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


@contextmanager
def _client_settings() -> Iterator[None]:
    """No usage reports, and timeouts that a socket can take.

    The client has only process-wide settings, so the calling program's own are put back afterwards.
    """
    from huggingface_hub import constants

    with _client_lock:
        timeouts = {name: min(getattr(constants, name), _LONGEST_TIMEOUT_S) for name in _TIMEOUTS}
        ours = timeouts | {"HF_HUB_DISABLE_TELEMETRY": True}
        theirs = {name: getattr(constants, name) for name in ours}
        vars(constants).update(ours)
        try:
            yield
        finally:
            vars(constants).update(theirs)
