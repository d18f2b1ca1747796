"""From folders, tables and known data sets to clips, their audio and their splits."""

from typing import Literal

SplitKind = Literal["official", "fold", "held_back", "cross_validation", "unseen"]
BACKGROUND = "(background)"  # in place of a label: the audio holds none of the classes
PREDICTED = ".hearabouts."  # in the name of a label file that `predict` wrote
