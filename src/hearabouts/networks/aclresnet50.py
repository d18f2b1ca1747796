"""AclResNet50, the second network of the DCASE 2020 report."""

from hearabouts.networks.aclnet import LearnedFront
from hearabouts.networks.network import Network
from hearabouts.networks.resnet50 import ResNet50Backbone


class AclResNet50(Network):
    """AclNet's learned front end before a standard ResNet-50."""

    def __init__(
        self, classes: int, sample_rate: int, dropout: float = 0.0, *, width: float = 1.0, hidden: int = 512
    ) -> None:
        super().__init__(LearnedFront(sample_rate), ResNet50Backbone(width), classes, dropout, hidden)
