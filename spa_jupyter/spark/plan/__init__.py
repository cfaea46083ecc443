"""What the two back ends' plans have in common. `spark.datasets.plan_of` gives a DataFrame's."""
