"""`graphsym bench speed`: graphsym and a peer at each job, in turn, in one run."""

# Each group is a module with a generator `rows(settings)`.
GROUPS = ("features", "transforms", "energy", "training", "commands", "others")
