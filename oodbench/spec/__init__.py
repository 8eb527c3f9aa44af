"""From a YAML file and the installed plugins to a checked spec."""
