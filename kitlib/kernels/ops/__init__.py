"""One module per operator: its public function, checks, result shape and derivative."""
