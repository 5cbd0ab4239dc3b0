"""Tasks that are made of terms: their configs, the environment that runs them, and their YAML files."""
