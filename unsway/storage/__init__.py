"""Files, tables and checkpoint databases."""
