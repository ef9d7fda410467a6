"""The run's YAML, validated, and the presets."""
