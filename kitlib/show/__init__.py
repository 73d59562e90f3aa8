"""Pictures for the lessons. Each comes with a caption that states the same result as text."""

from kitlib.show.cells import table, tensors
from kitlib.show.charts import lesson_map, outcomes, speeds, timeline
from kitlib.show.compiler_logs import logs
from kitlib.show.controls import play
from kitlib.show.dags import flow, graphs
from kitlib.show.installed import live, live_source, native_functions
from kitlib.show.mechanisms import lane, pieces, storage
from kitlib.show.memory import accesses
from kitlib.show.picture import Picture
from kitlib.show.text import Panels, source

__all__ = [name for name, value in globals().items() if callable(value)]
