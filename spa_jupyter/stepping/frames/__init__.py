"""Steps along a DataFrame's plan with one row. `lineage/` finds the row at each step."""
