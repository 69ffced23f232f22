"""The papers' networks: backbones, heads, how they are fitted and how they become one file."""
