"""How format_1.tar.xz was made. It runs on commit 1b9102b (Python 3.11, torch 2.13), and is not to be run again."""

import json
import os
import shutil
import signal
import tarfile
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import torch
import trimesh
from pointweave.checkpoint import Checkpoint, build_network, write_checkpoint

import pointweave as pw
from pointweave import io
from pointweave.data.shapes import write_shapes
from pointweave.models import NETWORKS
from pointweave.training.learner import Learner

TINY = {"branches": "transformer", "width": 32, "points": 32, "precision": "fp32", "batch_size": 8, "progress": False}


def write_data():
    """Scans with intensity. Some have a stray point or rows of zeros, and some are copies or turned copies."""
    random = np.random.default_rng(0)
    write_shapes(Path("scans"), {"train": 6, "test": 1}, points=120)
    for file in sorted(Path("scans").rglob("*.ply")):
        cloud = pw.read(file)
        points = cloud.points.astype(np.float32) + 3
        if "train" in file.parts and file.stem.endswith("1"):
            points[0] += 20
        if "train" in file.parts and file.stem.endswith("2"):
            points[:10] = 0
        io.write(file, pw.Cloud(points, intensity=random.integers(20, 200, 120).astype(float), labels=cloud.labels))
    for number in range(3):
        shutil.copy("scans/train/mug/mug_000.ply", f"scans/train/mug/copy_{number}.ply")
        chair = pw.read(f"scans/train/chair/chair_00{number + 3}.ply")
        turned = pw.Cloud(chair.points[:, [1, 0, 2]] * [-1, 1, 1], intensity=chair.intensity, labels=chair.labels)
        io.write(f"scans/train/chair/turned_{number}.ply", turned)
    for kind, axis in ("tall", 1), ("deep", 2):
        Path("meshes", kind).mkdir(parents=True)
        for number in range(5):
            extents = random.uniform(0.8, 1.2, 3) + 3 * np.eye(3)[axis]
            trimesh.creation.box(extents).export(f"meshes/{kind}/{number}.glb")


def write_every_network(card):
    """Untrained. Their weights repeat a few random values, so that the archive stays small."""
    for name in NETWORKS:
        own = card.changed(network=name, options={})
        network = build_network(own)
        for weight in network.parameters():
            if weight.dim() > 1:
                values = torch.randn(251) * weight.shape[1] ** -0.5
                weight.data = values[torch.arange(weight.numel()) % 251].view_as(weight)
        prints = np.empty((0, 9), np.float32)
        write_checkpoint(Checkpoint(own, network, prints, prints), Path(f"{name}-{card.task}.safetensors"), half=True)


def stop_a_run(settings):
    step = Learner.step

    def interrupted(self, batch, number):
        if number == 11:
            signal.raise_signal(signal.SIGINT)
        return step(self, batch, number)

    Learner.step = interrupted
    with suppress(KeyboardInterrupt):
        pw.train("scans", out="stopped", **settings)
    Learner.step = step


def answers(source, files):
    model = pw.load(source)
    results = model.predict(files)
    if model.task == "classification":
        return {file: result.probabilities.tolist() for file, result in zip(files, results, strict=True)}
    return {
        file: [result.labels.tolist(), result.confidence.astype(float).round(5).tolist()]
        for file, result in zip(files, results, strict=True)
    }


def main():
    torch.manual_seed(0)
    write_data()
    classes = TINY | {"task": "classification", "epochs": 20, "average": 0.2, "validation": 0.3}
    parts = TINY | {"features": "intensity", "keep_scale": True, "epochs": 20}
    write_every_network(pw.train("scans", out="classifier", **classes).card)
    write_every_network(pw.train("scans", out="segmenter", **parts).card)
    pw.train("meshes", out="gltf", rotation="none", epochs=30, **TINY)
    stop_a_run(classes)
    scans, meshes = (sorted(map(str, Path().glob(pattern))) for pattern in ("scans/test/*/*", "meshes/*/0.glb"))
    models = ["classifier", "segmenter", "stopped", *sorted(map(str, Path().glob("*.safetensors")))]
    expected = {model: answers(model, scans[:2]) for model in models} | {"gltf": answers("gltf", meshes)}
    Path("answers.json").write_text(json.dumps(expected))


def anonymous(member):
    return member.replace(uid=0, gid=0, uname="", gname="", deep=False)


if __name__ == "__main__":
    archive = Path(__file__).with_name("format_1.tar.xz").absolute()
    with TemporaryDirectory() as folder, tarfile.open(archive, "w:xz") as packed:
        os.chdir(folder)
        main()
        packed.add(".", filter=anonymous)
