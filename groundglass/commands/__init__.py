"""The subcommands of `groundglass` that look after a deployment."""
