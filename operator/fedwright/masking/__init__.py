"""Secure aggregation: the masks of Bonawitz et al. (2017), with every site in every round."""
