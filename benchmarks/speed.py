"""Times fdde beside its peers and prints a Markdown table: python benchmarks/speed.py [PART...]"""

import argparse
import shutil
import sys
import tempfile
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from contest import Timing, in_turn, whole_processes
from inputs import CAPTURES, DEN_BATCH, MIXED_SIZES, write_captures, write_photos

DATA_CASES = {"scoring": "`evaluate.py`", "fitting": "the FDC fit", "batches": "DEN's input pipeline on one thread"}


def row(work: str, ours: Timing, peer_name: str = "", peer: Timing | None = None, images: int = 1) -> None:
    def cell(timing: Timing) -> str:
        return f"{1000 * timing.seconds / images:,.0f} ms, {timing.peak_mb:,.0f} MB"

    beside = f"{peer_name} | {cell(peer)} | {peer.seconds / ours.seconds:.2f}×" if peer else " | | "
    print(f"| {work} | {cell(ours)} | {beside} |", flush=True)


@dataclass(frozen=True)
class Benchmark:
    folder: Path
    peer_python: str
    photos: int

    def _in_turn(self, peers: list[str], ours: list[str], rounds: int) -> dict[str, Timing]:
        cases = [(self.peer_python, "peers", name) for name in peers] + [(sys.executable, "ours", n) for n in ours]
        return in_turn(cases, self.folder, rounds)

    def _predict_command(self, photos: Path) -> Callable[[int], list]:
        return lambda number: [sys.executable, "-m", "fdde", "predict", photos, "-o", f"{photos}-depth{number}"]

    def predict(self) -> None:
        times = self._in_turn(
            ["depth_anything", "depth_anything_onnx"], ["balanced", "fast", "best", "onnx"], rounds=11
        )
        for quality in ("balanced", "fast", "best"):
            for runtime, case in (("PyTorch", "depth_anything"), ("ONNX Runtime", "depth_anything_onnx")):
                peer = f"Depth Anything V2 Small, {runtime}"
                row(f"`fdde.predict`, 640×480, `{quality}`", times[f"ours.{quality}"], peer, times[f"peers.{case}"])
        peer, ours = times["peers.depth_anything_onnx"], times["ours.onnx"]
        row("`fdde export`'s file in ONNX Runtime, `balanced`", ours, "Depth Anything V2 Small, ONNX Runtime", peer)

    def paper(self) -> None:
        times = self._in_turn(["paper_pipeline"], ["balanced"], rounds=3)
        row(
            "`fdde.predict`, 640×480, `balanced`",
            times["ours.balanced"],
            "66 passes of DEN, 4 LSC runs",
            times["peers.paper_pipeline"],
        )

    def ref(self) -> None:
        times = self._in_turn(["full_size_lsc"], ["ref"], rounds=5)
        row("REF, 640×480", times["ours.ref"], "4 full-size LSC runs", times["peers.full_size_lsc"])

    def process(self) -> None:
        self._in_turn(["save_depth_anything"], [], rounds=0)
        photos = write_photos(self.folder / "one", [(640, 480)], 1)
        script = [Path(__file__).with_name("peer_script.py"), self.folder / "depth_anything", photos / "0.jpg"]
        commands = [self._predict_command(photos), lambda _: [self.peer_python, *script, self.folder / "peer.png"]]
        ours, peer = whole_processes(commands, rounds=3)
        row("`fdde predict`, one photo, whole process", ours, "a PyTorch script for that peer", peer)

    def den(self) -> None:
        """Each pair has the same weights, and ours refuses to run unless it gives the peer's output."""
        for case, work, rounds in (("den_forward", "forward", 5), ("den_step", "training step", 3)):
            peers = {case: "PyTorch eager"} | (
                {f"{case}_compiled": "torch.compile"} if shutil.which("nvidia-smi") else {}
            )
            times = self._in_turn(list(peers), [case], rounds)
            for peer, name in peers.items():
                work_done = f"DEN-152 {work}, batch {DEN_BATCH}, an image"
                row(work_done, times[f"ours.{case}"], name, times[f"peers.{peer}"], DEN_BATCH)

    def folders(self) -> None:
        counts = (max(self.photos // 10, len(MIXED_SIZES)), self.photos)
        few, many = (write_photos(self.folder / f"mixed{n}", MIXED_SIZES, count) for n, count in enumerate(counts))
        (small,) = whole_processes([self._predict_command(few)], rounds=1)
        (large,) = whole_processes([self._predict_command(many)], rounds=1, warm_up=False)
        warm = self._in_turn([], ["balanced"], rounds=50)["ours.balanced"]
        for count, timing in zip(counts, (small, large), strict=True):
            each = Timing(timing.seconds / count, timing.peak_mb)
            row(f"`fdde predict`, {count} photos of mixed sizes, a photo", each, "our warm `fdde.predict`", warm)

    def data(self) -> None:
        for name, size in (("640×480", (640, 480)), ("12-megapixel", (4032, 3024))):
            with tempfile.TemporaryDirectory() as folder:
                write_captures(Path(folder), size)
                times = in_turn([(sys.executable, "ours", case) for case in DATA_CASES], Path(folder), rounds=1)
            for case, work in DATA_CASES.items():
                row(f"{work}, {name} frames, an image", times[f"ours.{case}"], images=CAPTURES)

    def large(self) -> None:
        photos = write_photos(self.folder / "large", [(8000, 6000)], 1)
        row("`fdde predict`, one 48-megapixel photo", *whole_processes([self._predict_command(photos)], rounds=1))


PARTS = ("predict", "paper", "process", "ref", "den", "folders", "large", "data")

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", metavar="PART", help=f"any of {', '.join(PARTS)} (default: all)")
    parser.add_argument("--peer-python", default=sys.executable, help="an interpreter with the peers' packages")
    parser.add_argument("--photos", type=int, default=500, help="in the folder")
    args = parser.parse_args()
    if unknown := set(args.parts) - set(PARTS):
        parser.error(f"unknown part {min(unknown)}")
    print("| work | fdde | peer | its time and memory | fdde is faster by |\n|---|---|---|---|---|", flush=True)
    with tempfile.TemporaryDirectory() as folder:
        for part in args.parts or PARTS:
            getattr(Benchmark(Path(folder), args.peer_python, args.photos), part)()
