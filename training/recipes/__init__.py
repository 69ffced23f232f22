"""What each command trains: the papers' methods, the default model, and a site's own."""
