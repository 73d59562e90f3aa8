"""The one judge of a route against eager."""

from kitlib.compare.differences import first_difference
