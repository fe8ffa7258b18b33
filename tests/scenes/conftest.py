import laspy
import numpy as np
import pytest

import pointweave as pw
from pointweave.data.landscapes import landscape, write_landscapes

QUICK = {"points": 2048, "progress": False}


@pytest.fixture(scope="session")
def survey(made_once):
    """A generated village in train/ and another in test/. Do not change it."""
    return made_once("survey", lambda folder: write_landscapes(folder, side=80))


@pytest.fixture(scope="session")
def run(survey, made_once):
    """The run folder of a model of `survey`, whose task was not given."""
    return made_once("scene", lambda folder: pw.train(survey, out=folder, epochs=14, **QUICK))


@pytest.fixture(scope="session")
def model(run):
    return pw.load(run)


@pytest.fixture(scope="session")
def village():
    """Points and classes that the model has not seen."""
    points, classes = landscape(7, side=64)
    return points.round(2), classes


@pytest.fixture
def train(tmp_path):
    def quickly(data, **settings):
        return pw.train(
            data, **{"out": tmp_path / "run", "task": "scene", "epochs": 1, "overwrite": True} | QUICK | settings
        )

    return quickly


@pytest.fixture(scope="session")
def classes_in():
    return lambda path: np.asarray(laspy.read(path).classification)
