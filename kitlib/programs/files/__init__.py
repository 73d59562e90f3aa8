"""Programs as files and as text: read them, load them and write them out."""
