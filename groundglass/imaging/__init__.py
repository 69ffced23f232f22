"""Files become studies, studies become slices in the lung window, slices become arrays."""
