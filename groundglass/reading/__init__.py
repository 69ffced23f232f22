"""A study and a model become a reading or a refusal."""
