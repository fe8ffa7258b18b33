"""The networks' parameters and multiply-adds, as the papers count them: for 40 classes and 1,024 points."""

from pointweave.models import count_flops, create_model
from pointweave.models.flops import count_parameters
from pointweave.reproduction.tables import Row


def measure_size(row: Row, measure: str) -> float:
    options = dict(row.train)
    network = create_model(options.pop("model"), num_classes=40, **options)
    return count_flops(network, 1024) if measure == "flops" else count_parameters(network)
