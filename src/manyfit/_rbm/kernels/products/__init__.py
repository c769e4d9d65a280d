"""How each kind of plan computes the two matrix products that every algorithm here is made of."""
