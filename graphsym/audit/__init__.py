"""`graphsym audit`: reading an embedding table, measuring its collisions, and showing them."""
