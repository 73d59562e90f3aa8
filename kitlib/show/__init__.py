"""Pictures for the lessons. Each comes with a caption that states the same result as text."""

from kitlib.show.cells import table, tensors
from kitlib.show.charts import lesson_map, outcomes, speeds, timeline
from kitlib.show.dags import graphs
from kitlib.show.picture import Picture
from kitlib.show.text import Panels, source

__all__ = [
    "Panels",
    "Picture",
    "graphs",
    "lesson_map",
    "outcomes",
    "source",
    "speeds",
    "table",
    "tensors",
    "timeline",
]
