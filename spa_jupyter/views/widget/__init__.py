"""The live panel, which sends the view to the front end as JSON."""
