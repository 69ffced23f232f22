"""The three published methods, each a few functions over members."""
